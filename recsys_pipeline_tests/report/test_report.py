import csv
import io
import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from recsys_pipeline import evaluate
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.report import show_report
from recsys_pipeline.report.blocks import as_csv
from recsys_pipeline_tests.report.browser import drawn, tap
from recsys_pipeline_tests.support import COLUMNS, build, models, planted_log, write_study

pytestmark = pytest.mark.slow

TITLES = ["</script><b>x</b>", "=1+1", "Привет", "你好 {{ 1 + 1 }}"]
REST = """[items]
path = "items.csv"
columns = { item = "item_id", title = "title" }
[relevance]
min_value = 1
[[tests]]
kind = "random"
path = "random.csv"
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
    log[["user_id", "item_id"]].assign(model=TITLES[0] + "\x1b" + "-long" * 9, score=1).to_csv(
        folder / "theirs.csv", index=False
    )
    log.assign(item_id=log.item_id[::-1].to_numpy()).to_csv(folder / "random.csv", index=False)
    (folder / "online.csv").write_text("variant,value\npopular,1\nitem_knn,3\nrandom,2\n")
    theirs = models("lists", path="theirs.csv", made_at="2024-01-01", trusted=True)
    study.write_text(study.read_text() + models("popular", "random", "item_knn", "content") + theirs)
    return show_report(build(study))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def page(visit, report):
    page = visit(report)
    page.locator("section > details").evaluate_all("sections => sections.forEach(section => section.open = true)")
    return drawn(page)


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


@pytest.mark.parametrize("section", ["leaderboard", "online-agreement", "relevance-threshold"])
def test_a_switch_shows_another_panel(page, section):
    shown = page.locator(f"#{section} .panel:visible")
    before = shown.inner_html()
    page.locator(f"#{section} .switch > label select").select_option(index=1)
    page.wait_for_function("() => !document.querySelector('[data-drawn=started]')")
    assert shown.inner_html() != before and shown.locator("svg, tr, li").count()


def test_the_leaderboard_sorts(page):
    table = page.locator("#leaderboard table:visible")
    for heading, expected in (("rank", "1"), ("rank", "5"), ("value", "1")):
        table.locator("th", has_text=heading).first.click()
        assert table.locator("td").first.inner_text() == expected


def test_the_leaderboard_filters_by_family_and_names_its_file(page):
    page.locator("#leaderboard .switch > label select").select_option(index=0)
    page.locator("#leaderboard .filter select:visible").select_option("popular")
    assert page.locator("#leaderboard td.stays:visible").all_inner_texts() == ["popular baseline"]
    assert (
        page.locator("#leaderboard a[download]:visible").get_attribute("download")
        == "study-recommender-leaderboard.csv"
    )
    page.locator("#leaderboard .filter select:visible").select_option(index=0)


def test_the_page_opens_with_the_decision_and_links_its_terms(page):
    assert page.locator("#verdict dt").all_inner_texts()[:3] == ["Task", "Gain", "How sure"]
    assert "lift over popular (baseline)" in page.locator("#verdict svg").first.text_content()
    links = page.locator("a.term").evaluate_all("links => links.map(link => link.hash)")
    assert "#term-lift" in links and all(page.locator(link).count() == 1 for link in set(links))


@pytest.fixture
def inspector(visit, report):
    return visit(report.with_name("inspector.html"))


def test_after_back_the_panel_follows_its_menu(inspector):
    page = inspector
    page.locator("#inspect-a-user select").select_option(index=3)
    before = page.locator("#inspect-a-user .panel:visible").inner_html()
    page.goto("about:blank")
    page.go_back()
    page.wait_for_function("() => !document.querySelectorAll('#inspect-a-user .panel')[3].hidden")
    assert page.locator("#inspect-a-user .panel:visible").inner_html() == before


def test_a_chart_that_was_hidden_during_a_resize_comes_back(page):
    menu = page.locator("#online-agreement select")
    for index, width in ((0, 1280), (1, 1280), (1, 900), (0, 900)):
        page.set_viewport_size({"width": width, "height": 720})
        if index != menu.evaluate("menu => menu.selectedIndex"):
            menu.select_option(index=index)
        page.wait_for_function(
            "() => document.querySelector('#online-agreement .panel:not([hidden]) svg')?.clientWidth > 600"
        )


def test_the_coefficient_is_in_the_axis_title_and_its_menu_is_off_where_it_does_nothing(page):
    page.locator("select[name=y_metric]").select_option(label="ndcg@5")
    page.locator("select[name=y_coef]").select_option(label="0")
    expect(page.locator("#trade-offs svg")).to_contain_text("ndcg@5, debiased at 0")
    page.locator("select[name=y_metric]").select_option(label="serendipity@5")
    expect(page.locator("#trade-offs svg")).to_contain_text("serendipity@5, full test")
    expect(page.locator("select[name=y_coef]")).to_be_disabled()


def test_a_winner_without_debiasing_is_called_so(page):
    assert page.locator("#exposure p", has_text="test picks").count()
    assert not page.locator("#exposure p", has_text="test picks").filter(has_not_text="without debiasing").count()


def test_the_places_follow_the_compare_menu(page):
    places = page.locator("#exposure .panel:visible table").last
    before = places.element_handle()
    page.locator("#exposure .switch > label select").select_option(index=1)
    assert "logged\trandom" in places.inner_text() and not before.is_visible()


def test_the_inspector_starts_with_a_hit_and_parts_liked_from_seen(inspector):
    panels = inspector.locator("#inspect-a-user .panel")
    assert panels.first.locator("mark").count() and panels.filter(has_text="Seen but not liked").count()


def test_on_a_phone_names_are_whole_stay_in_view_and_answer_a_tap(visit, report):
    phone = visit(report, ["leaderboard", "exposure"], phone=True)
    labels = "".join(phone.locator("#leaderboard .role-axis-label, #exposure .role-axis-label").all_text_contents())
    assert "…" not in labels and "-long" * 9 in labels and phone.evaluate("document.body.scrollWidth") <= 390
    phone.locator("#leaderboard .scroll").first.evaluate("box => box.scrollLeft = 999")
    assert phone.locator("#leaderboard td.stays").first.bounding_box()["x"] >= 0
    tap(phone.locator("#leaderboard .mark-symbol.role-mark path").first)
    expect(phone.locator("#vg-tooltip-element")).to_have_class(re.compile("visible"))


def test_a_report_needs_no_store(tmp_path):
    test = pd.DataFrame({"user_id": range(50), "item_id": ["a", "b"] * 25})
    lists = {"old": test.assign(item_id="c", rank=1), "new": test.assign(rank=1)}
    page = evaluate(lists, test, k=1).report(tmp_path / "lists.html", baseline="old").read_text()
    assert "A/B test new against old." in page and "old scores 0" in page


def test_users_text_stays_text_and_absent_sections_are_left_out(page, inspector):
    text = inspector.locator("main").text_content()
    assert not inspector.locator("b").count()
    assert (
        all(title in text for title in TITLES) and not page.locator("b", has_text="x").filter(has_not_text="_").count()
    )
    assert TITLES[0] in page.locator("#leaderboard").text_content() and not page.locator("#sessions").count()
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
        "Fold 2024-01-22 is stale: its trained_variants predate a change"
        in Planner(Project(study), GRAPH).fold_problems()[-1]
    )
