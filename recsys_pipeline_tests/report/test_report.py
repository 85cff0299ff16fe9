import csv
import io
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stages.report import show_report
from recsys_pipeline.report.blocks import as_csv
from recsys_pipeline_tests.support import COLUMNS, build, models, needs, planted_log, write_study

TITLES = ["</script><b>x</b>", "=1+1", "Привет", "你好 {{ 1 + 1 }}"]
REST = """[items]
path = "items.csv"
columns = { item = "item_id", title = "title" }
[evaluation]
min_values = [3]
[online]
path = "online.csv"
[verdict]
converged_share = 0
"""


def write_report(folder, users=120):
    log = planted_log(users).assign(value=lambda rows: rows.index % 5)
    log["user_id"] = TITLES[0] + log.user_id
    log.loc[::9, "item_id"] = "hit"
    study = write_study(folder, log, columns=COLUMNS | {"value": "value"}, split="folds = 2", rest=REST)
    items = sorted(set(log.item_id))
    pd.DataFrame({"item_id": items, "title": (TITLES * 20)[: len(items)]}).to_csv(folder / "items.csv", index=False)
    log[["user_id", "item_id"]].assign(model=TITLES[0], score=1).to_csv(folder / "theirs.csv", index=False)
    (folder / "online.csv").write_text("variant,value\npopular,1\nitem_knn,3\nrandom,2\n")
    study.write_text(
        study.read_text() + models("popular", "random", "item_knn", "content") + models("lists", path="theirs.csv")
    )
    return show_report(build(study))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def page(report):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=needs(shutil.which("chromium"), "Chromium"), args=["--disable-background-networking"]
        )
        page, problems = browser.new_context(offline=True).new_page(), []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))
        page.goto(report.as_uri())
        page.wait_for_function("() => !document.querySelector('[data-drawn=started]')")
        yield page
        assert problems == []


@pytest.mark.parametrize(
    ("section", "menu", "choice"),
    [
        ("trade-offs", "x_metric", "novelty@3"),
        ("trade-offs", "y_metric", "ndcg@5"),
        ("trade-offs", "y_coef", "-1"),
        ("debiasing", "coefficient", "-1"),
        ("debiasing", "metric", "hit_rate@3"),
    ],
)
def test_a_menu_changes_its_chart(page, section, menu, choice):
    figure = page.locator(f"#{section} figure", has=page.locator(f"select[name={menu}]"))
    before = figure.locator("svg").inner_html()
    figure.locator(f"select[name={menu}]").select_option(label=choice)
    page.wait_for_function(
        "([svg, before]) => svg.innerHTML != before", arg=[figure.locator("svg").element_handle(), before]
    )
    assert "NaN" not in figure.locator("svg").inner_html()


@pytest.mark.parametrize("section", ["leaderboard", "online-agreement", "inspect-a-user", "relevance-threshold"])
def test_a_switch_shows_another_panel(page, section):
    shown = page.locator(f"#{section} .panel:visible")
    before = shown.inner_html()
    page.locator(f"#{section} .switch > label select").select_option(index=1)
    page.wait_for_function("() => !document.querySelector('[data-drawn=started]')")
    assert shown.inner_html() != before and shown.locator("svg, tr, li").count()


def test_the_leaderboard_sorts(page):
    table = page.locator("#leaderboard table:visible")
    for expected in ("1", "5"):
        table.locator("th").first.click()
        assert table.locator("td").first.inner_text() == expected


def test_users_text_stays_text_and_absent_sections_are_left_out(page):
    text = page.locator("main").text_content()
    assert (
        all(title in text for title in TITLES) and not page.locator("b", has_text="x").filter(has_not_text="_").count()
    )
    assert TITLES[0] in page.locator("#verdict .lead").inner_text() and not page.locator("#sessions").count()
    cells = list(csv.reader(io.StringIO(as_csv(pd.DataFrame({"title": TITLES, "gap": -1.5})))))[1:]
    assert [row[0] for row in cells] == [TITLES[0], "'=1+1", *TITLES[2:]] and cells[0][1] == "-1.5"


def test_its_size_does_not_grow_with_the_users(report, tmp_path):
    assert write_report(tmp_path, 2400).stat().st_size < 1.02 * report.stat().st_size


def test_failed_and_stale_folds_and_failed_variants_are_named(tmp_path):
    study = write_study(tmp_path, planted_log(), split="folds = 4\nholdout = false", rest=models("popular", "content"))
    with Project(study) as project:
        run_study(project)
    html = show_report(project).read_text()
    assert "folds (2024-01-01) failed known_target_counts" in html and "content failed: no item has any" in html
    study.write_text(study.read_text() + "[evaluation]\nk = 4\n")
    assert (
        "Fold 2024-01-22 is stale: its trained_variants predate a change" in Planner(Project(study)).fold_problems()[-1]
    )
