"""The page as someone reads it who was sent it: on a laptop, on a phone and on paper."""

import csv
import io
import re
from urllib.parse import unquote

import pandas as pd
import pytest
from playwright.sync_api import expect

from recsys_pipeline.pipeline.results.report import show_report
from recsys_pipeline.pipeline.results.seal import freeze_holdout
from recsys_pipeline.report.charts import lift_chart
from recsys_pipeline.simulation.formats import write_kuairand
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline_tests.pipeline.edits.world import events
from recsys_pipeline_tests.report.browser import cut_off, drawn, first_screen, tap
from recsys_pipeline_tests.support import COLUMNS, build, day, models, planted_log, write_study
from recsys_pipeline_tests.verdict.test_exposure import preset_study

pytestmark = pytest.mark.slow

WINNER = "item_knn-neighbours=3-weighting=bm25"
RESULTS = f"""experiment,variant,users,conversions
spring,popular,20000,400
spring,{WINNER},20000,600
autumn,popular,20000,500
autumn,{WINNER},20000,740
"""
SHOP = """[items]
path = "items.csv"
columns = { item = "item_id", price = "price" }
[relevance]
targets = ["purchase"]
[evaluation]
objective = { metric = "hedged_ndcg", k = 3 }
[online]
path = "online.csv"
[verdict]
baseline = "popular"
"""


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The winner online is far from the lead offline, and misses each week's dear bestseller."""
    folder, rows = tmp_path_factory.mktemp("shipped"), []
    for week in (1, 2, 3):
        rows += [(f"early-{week}-{user}", f"dear-{week}", day(0)) for user in range(80 + 40 * week)]
        rows += [(f"u{user}", f"dear-{week}", day(7 * week + 1)) for user in range(20 * week, 20 * week + 20)]
    log = pd.concat([planted_log(240), pd.DataFrame(rows, columns=list(COLUMNS.values()))]).assign(event="purchase")
    sweep = models("popular") + models("item_knn", neighbours=3, weighting="bm25")
    sweep += models("item_knn", neighbours=[8, 9], weighting="bm25") + models("ease", regularization=[*range(1, 17)])
    study = write_study(folder, log, columns=COLUMNS | {"event": "event"}, split="folds = 2", rest=SHOP + sweep)
    prices = pd.DataFrame({"item_id": log.item_id.unique(), "price": 1})
    prices.assign(price=prices.price.mask(prices.item_id.str.startswith("dear"), 1000)).to_csv(
        folder / "items.csv", index=False
    )
    (folder / "online.csv").write_text(RESULTS)
    return show_report(build(study))


@pytest.mark.parametrize("phone", [False, True])
def test_the_first_screen_needs_no_metric_and_sets_lost_revenue_beside_ship(visit, shipped, phone):
    page = visit(shipped, phone=phone)
    text = first_screen(page)
    assert (
        re.match(r"Ship item_knn #\w+: it has beaten popular", text) and "each user will buy in the next week" in text
    )
    assert "the share of users who converted was 49% higher" in text and "more than chance" in text
    assert re.search(r"did worse than popular by the revenue .*: -\d+", text) and not re.search("[@=]|ndcg", text)
    assert page.locator("#verdict .lead abbr").get_attribute("title") == WINNER


def test_past_forecasts_say_whether_they_held(visit, shipped):
    page = visit(shipped)
    expect(page.locator("#past-tests")).to_contain_text(re.compile(r"before its own\. The forecast held for \d of 2"))


def test_offline_sections_say_so_and_the_sentence_follows_the_menu(visit, shipped):
    page = visit(shipped, ["segments", "other-metrics"])
    assert re.search("Offline: .* by hedged_ndcg@3", page.locator("#segments").inner_text())
    assert re.search("Offline: .* by revenue@3", page.locator("#other-metrics").inner_text())
    (name,) = page.locator("#segments select").select_option(index=3)
    assert name in page.locator("#segments .panel:visible > p").first.inner_text()


def test_the_choice_and_the_baseline_are_marked_although_they_do_not_lead(visit, shipped):
    page = visit(shipped, ["leaderboard", "week-by-week"])
    for section in ("verdict", "leaderboard", "week-by-week"):
        drawing = page.locator(f"#{section} svg").first.text_content()
        assert "(to ship)" in drawing and "popular (baseline)" in drawing, section
    marked = page.locator("#leaderboard tr:visible", has=page.locator("mark"))
    assert marked.locator("mark").all_inner_texts() == ["to ship", "baseline"]
    assert int(marked.first.locator("td").first.inner_text()) > 15 and WINNER in marked.first.inner_text()


def test_no_column_is_out_of_sight_on_a_laptop(visit, shipped):
    page = visit(shipped, ["leaderboard"])
    expect(page.locator("#leaderboard th:visible").last).to_have_text("holdout")
    assert cut_off(page, "#leaderboard", "Width") == cut_off(page, "#past-tests", "Width") == 0


def test_a_table_goes_back_to_its_top_and_another_fold_keeps_filter_order_and_download(visit, shipped):
    board = visit(shipped, ["leaderboard"]).locator("#leaderboard")
    box, low = board.locator(".scroll:visible"), board.locator("th:visible", has_text="low")
    for act in (low.click, lambda: board.locator(".filter select:visible").select_option("ease")):
        assert box.evaluate("box => (box.scrollTop = 200, box.scrollTop)") == 200
        act()
        assert box.evaluate("box => box.scrollTop") == 0
    low.click()
    board.locator(".switch > label select").select_option(index=1)
    rows = [row.split("\t") for row in board.locator("tbody tr:visible").all_inner_texts()]
    lows = [float(row[3]) for row in rows]
    assert len(rows) == 16 and all("ease" in row[1] for row in rows) and lows == sorted(lows) != lows[::-1]
    content = unquote(board.locator("a[download]:visible").get_attribute("href").partition(",")[2])
    header, *saved = csv.reader(io.StringIO(content.removeprefix("\ufeff")))
    assert header == board.locator("th:visible").all_text_contents() and WINNER in [row[1] for row in saved]


def test_a_phone_gets_a_short_page_a_way_back_and_tooltips_that_fit_and_go(visit, shipped):
    page = visit(shipped, phone=True)
    assert page.evaluate("document.body.scrollHeight") < 7000 and not page.locator("#leaderboard table:visible").count()
    page.locator("nav a[href='#leaderboard']").tap()
    tap(drawn(page).locator("#leaderboard .mark-symbol.role-mark path").first)
    tooltip = page.locator("#vg-tooltip-element")
    expect(tooltip).to_be_visible()
    box = tooltip.bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= 390
    page.evaluate("scrollBy(0, 300)")
    expect(tooltip).to_be_hidden()
    page.locator("a.back").tap()
    expect(page.locator("nav")).to_be_in_viewport()


def test_paper_gets_every_section_row_and_column(visit, shipped):
    page = visit(shipped)
    page.set_viewport_size({"width": 700, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert cut_off(page, "#leaderboard", "Height")
    page.emulate_media(media="print")
    assert cut_off(page, "main", "Height") == cut_off(page, "main", "Width") == 0


def test_an_interval_without_an_upper_end_runs_past_all_others():
    lifts = pd.DataFrame({"variant": ["a", "b"], "lift": [2.0, 1], "low": [0.5, 0.2], "high": [None, 3.0]})
    chart = lift_chart(lifts.assign(baseline="old", finding="ahead"), "variant", "")
    endless, bounded = chart.spec["layer"][1]["data"]["values"]
    assert endless["endless"] and endless["end"] > bounded["end"] == 3 and "arrow" in chart.caption


def test_keep(visit, tmp_path):
    rest = '[verdict]\nbaseline = "item_knn"\n' + models("popular", "item_knn")
    text = first_screen(visit(show_report(build(write_study(tmp_path, planted_log(), rest=rest)))))
    assert text.startswith("Keep item_knn") and re.search(r"popular, scores \d+% lower .* the loss is more than", text)


def test_inconclusive_sessions(visit, tmp_path):
    columns = COLUMNS | {"event": "event"}
    split = 'protocol = "next-purchase"\nfolds = 1\nholdout = false\nmin_known_queries = 1\n'
    rest = '[relevance]\ntargets = ["purchase"]\n' + models("popular", half_life_days=[100, 5])
    study = write_study(tmp_path, events(0), columns=columns, split=split, rest=rest)
    page = visit(show_report(build(study)), ["sessions"])
    assert re.match("Inconclusive: .* a visitor will buy after their first view .* Next", first_screen(page))
    expect(page.locator("#sessions svg").first).to_contain_text("with a later event")


def test_the_seal(visit, tmp_path):
    study = write_study(tmp_path, planted_log(), split="folds = 1\nsealed = true", rest=models("popular", "item_knn"))
    project = build(study)
    page = visit(show_report(project), ["the-statistics"])
    assert "The holdout is sealed" in first_screen(page)
    expect(page.locator("#the-statistics table")).to_contain_text("detectable")
    freeze_holdout(project)
    page = visit(show_report(build(study)), ["the-statistics"])
    expect(page.locator("#the-statistics table").last).to_contain_text(re.compile("frozen.*opened", re.DOTALL))


def test_rankers_and_calibration(visit, tmp_path):
    settings = ShopSettings(users=400, items=80, weeks=3, sessions_per_week=3, bias=2, random_share=0.3)
    write_kuairand(Shop(settings), tmp_path / "data")
    rankers = '[[rankers]]\nfamily = ["click_rate", "logistic"]\n'
    page = visit(
        show_report(preset_study(tmp_path, "kuairand", rankers + models("popular"))), ["leaderboard", "exposure"]
    )
    expect(page.locator("#leaderboard svg").last).to_contain_text("logistic_ranker")
    expect(page.locator("#exposure svg").last).to_contain_text("predicted / observed rate")
    assert "NaN" not in page.locator("#exposure svg").last.inner_html()
