"""Whole studies: the baseline, lifts, impressions and the loop of tests."""

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.cli.summary import decision_summary
from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline.pipeline.stages.impressions import _check_kept_apart
from recsys_pipeline.simulation.files import numbers_of
from recsys_pipeline.simulation.tastes import TasteWorld
from recsys_pipeline_tests.support import (
    COLUMNS,
    ONE_FOLD,
    POPULAR,
    build,
    day,
    frame,
    models,
    planted_log,
    select,
    write_study,
)

THREE = models("popular", "random", "item_knn")
SMALL_GRID = "[evaluation]\nk = 5\niqr_coefs = []\n"


def sentences(project):
    return " ".join(frame(project, "FROM verdict ORDER BY place").sentence)


def test_from_a_named_baseline_to_shipping(tmp_path):
    log = planted_log()
    items = sorted(set(log.item_id))
    pd.DataFrame({"item_id": items, "price": 3, "shelf": [item[1] for item in items]}).to_csv(tmp_path / "items.csv")
    pd.DataFrame({"user_id": [f"u{at}" for at in range(120)], "land": ["x", "y"] * 60}).to_csv(tmp_path / "users.csv")
    rest = f"""{SMALL_GRID}objective = {{ metric = "precision", k = 5 }}
intersection = "popular"
[items]
path = "items.csv"
columns = {{ price = "price" }}
[users]
path = "users.csv"
[online]
path = "online.csv"
[verdict]
baseline = "ours"
segments = ["land", "shelf"]
guardrails = {{ coverage = -0.1, recall = -0.5 }}
[[models]]
name = "ours"
family = "popular"
{models("random", "item_knn", "ease")}"""
    study = write_study(tmp_path, log, split="folds = 1\n", rest=rest)
    project = build(study, "verdict")
    decided = decision_summary(project)
    assert (decided["decision"], decided["baseline"], decided["shortlist"][0]) == ("test", "ours", "ours")
    assert "The holdout confirms it" in sentences(project) and "ours is the baseline" in sentences(project)
    lifts = frame(project, "FROM lifts WHERE variant = 'ease'").set_index(["segment", "level", "metric"])
    pooled = (
        "SELECT variant, metric, value FROM metrics JOIN folds USING (fold) WHERE role = 'validation' AND view = 'full'"
    )
    values = frame(project, pooled).set_index(["variant", "metric"]).value
    for metric in ("precision", "coverage", "recall", "revenue"):
        row = lifts.loc["all", "all", metric]
        assert row.low <= row.lift <= row.high and row.lift == pytest.approx(
            values["ease", metric] / values["ours", metric] - 1
        )
    assert (
        values["ease", "revenue"] == pytest.approx(15 * values["ease", "precision"])
        and values["ours", "intersection"] == 1
    )
    for segment in ("land", "shelf"):
        parts = lifts.loc[segment]
        assert np.average(parts.value, weights=parts.queries) == pytest.approx(values["ease", "precision"])

    (tmp_path / "online.csv").write_text("variant,users,conversions\npopular,9000,100\nease,9000,200\ngone,9000,90\n")
    project = build(study, "verdict")
    assert decision_summary(project).items() >= {"decision": "ship", "leader": "ease", "lift": pytest.approx(1)}.items()
    assert trial_counts(project)["fitted"] == 0 and any("The arm 'gone'" in text for text in project.warnings())
    assert select(project, "SELECT value FROM forecast WHERE variant = 'ease'")[0][0] == pytest.approx(2 / 90, rel=0.1)
    assert "To look for more after that" in sentences(project) and "ties the new results" in sentences(project)

    study.write_text(study.read_text().replace("coverage = -0.1", "intersection = -0.1"))
    assert decision_summary(build(study, "verdict"))["decision"] == "keep"
    study.write_text(study.read_text().replace('baseline = "ours"', 'baseline = "our"'))
    with pytest.raises(
        UserError, match=r"study.toml: verdict.baseline: there is no variant 'our'. Did you mean 'ours'"
    ):
        build(study)


@pytest.mark.slow
def test_the_rule_against_repeats_says_what_it_removed(tmp_path):
    rows = [(user, item, day(at)) for user in "pq" for item, at in [("a", 0), ("b", 1), ("a", 8), (user, 13)]]
    (tmp_path / "lists.csv").write_text("user_id,item_id,rank\np,a,1\nq,a,1\nq,b,2\n")
    project = build(write_study(tmp_path, rows, rest=POPULAR + models("lists", path="lists.csv")), "verdict")
    warning = next(text for text in project.warnings() if "split.repeats = true" in text)
    assert "2 of 4 targets (50%) and 3 of the 3 items that lists-path=lists.csv lists" in warning
    assert decision_summary(project)["decision"] == "inconclusive" and "confirms" not in sentences(project)


def test_without_repeats_a_sessions_viewed_item_is_no_target(tmp_path):
    visit = [("a", "view", 0), ("a", "purchase", 1), ("b", "purchase", 2)]
    rows = [
        (user, item, day(at, minutes=step), event) for user, at in (("p", 0), ("q", 13)) for item, event, step in visit
    ]
    split = ONE_FOLD + 'protocol = "next-purchase"\nrepeats = false'
    project = build(write_study(tmp_path, rows, split=split, columns=COLUMNS | {"event": "event"}), "folds")
    assert select(project, "SELECT item_id, repeat_targets FROM targets, folds") == [("b", 1)]


@pytest.mark.slow
def test_the_logs_revenue_is_summed_for_each_target(tmp_path):
    rows = [("p", "a", day(0), 1), ("q", "a", day(8), 2.5), ("q", "a", day(9), 4), ("q", "b", day(13), 100)]
    project = build(write_study(tmp_path, rows, columns=COLUMNS | {"revenue": "paid"}), "metrics")
    assert select(project, "SELECT DISTINCT value FROM metrics WHERE metric = 'revenue' AND view = 'full'") == [(6.5,)]


@pytest.mark.slow
def test_rows_without_a_time_judge_each_user_once_and_never_in_both_roles(tmp_path):
    log = planted_log(100, weeks=6)
    drawn = log.groupby("user_id").tail(1).assign(item_id=lambda rows: rows.item_id.str[:3] + "new")
    drawn.drop(columns="time").to_csv(tmp_path / "random.csv", index=False)
    test = '[[tests]]\nkind = "random"\npath = "random.csv"\ncolumns = { user = "user_id", item = "item_id" }\n'
    rest = f'{test}{SMALL_GRID}objective = {{ k = 5, test = "random" }}\n{POPULAR}'
    project = build(write_study(tmp_path, log, split="folds = 2\n", rest=rest), "leaderboard")
    counts = dict(select(project, "SELECT role, sum(known_queries) FROM leaderboard_folds GROUP BY role"))
    assert sum(counts.values()) == 100 and min(counts.values()) > 30


SHOWN = """[impressions]
path = "impressions.parquet"
columns = { user = "user_id", item = "item_id", time = "time", value = "click", position = "position", propensity = "propensity" }
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Rare clicks, so that many who are shown items never become queries."""
    folder, rng = tmp_path_factory.mktemp("shown"), np.random.default_rng(0)
    liked = (np.arange(1500)[:, None] % 6 == np.arange(60) % 6) & (rng.random((1500, 60)) < 0.5)
    world = TasteWorld(liked, "personalised and promoted", weeks=3, explored=0.3)
    world.write(folder)
    clicks = pd.read_parquet(folder / "events.parquet")
    rest = f'{SMALL_GRID}objective = {{ view = "dr", k = 5 }}\n{SHOWN}{THREE}'
    return world, clicks, build(write_study(folder, clicks, split=ONE_FOLD + "repeats = true", rest=rest), "verdict")


def test_impressions_estimate_the_true_rate_and_can_be_the_objective(shop):
    world, _, project = shop
    listed = frame(project, "FROM recommendations WHERE rank <= 5")
    listed["chance"] = world.click_probability(numbers_of(listed.query_id), numbers_of(listed.item_id))
    truth = listed.groupby("variant").chance.mean()
    found = frame(project, "FROM metrics WHERE metric = 'precision'").set_index(["view", "variant"]).value
    for view in ("ips", "snips", "dr"):
        assert found[view][truth.index].to_numpy() == pytest.approx(truth.to_numpy(), rel=0.15), view
    assert found["direct"].idxmax() == truth.idxmax() == decision_summary(project)["leader"]
    assert select(project, "SELECT value FROM leaderboard WHERE rank = 1")[0][0] == pytest.approx(
        found["dr"].max(), rel=1e-5
    )
    assert "rests on impressions (direct) and impressions (dr)." in sentences(project)
    assert "The objective rests on propensities." in sentences(project)


@pytest.mark.slow
def test_impressions_change_no_list_and_a_click_can_come_from_the_log(shop, tmp_path):
    _, clicks, project = shop
    shown = SHOWN.replace("impressions.parquet", str(project.study_path.with_name("impressions.parquet")))
    shown = shown.replace(', value = "click"', "").replace(', propensity = "propensity"', "")
    study = write_study(tmp_path, clicks, split=ONE_FOLD + "repeats = true", rest=SMALL_GRID + THREE)
    lists = "FROM recommendations ORDER BY ALL"
    assert select(build(study, "recommendations"), lists) == select(project, lists)
    study.write_text(
        study.read_text().replace("[[models]]", 'objective = { view = "direct", k = 5 }\n' + shown + "[[models]]")
    )
    plain = build(study, "verdict")
    direct = "SELECT value FROM metrics WHERE view = 'direct' ORDER BY variant"
    assert frame(plain, direct).value.to_numpy() == pytest.approx(frame(project, direct).value.to_numpy(), rel=0.1)
    assert any("Propensities are estimated" in text for text in plain.warnings()) and "model's bias" in sentences(plain)
    assert trial_counts(plain)["fitted"] == 0

    fold = plain.windows()[0].fold
    leaky = plain.require("folds", fold).model_copy(deep=True)
    leaky.reads['["stored_part", "impression_files", "all", "tables", null]'] = ""
    assert _check_kept_apart(Context(plain), fold).passed
    plain.store.publish("folds", fold, leaky)
    assert not _check_kept_apart(Context(plain), fold).passed


@pytest.mark.slow
def test_ignored_rows_of_a_log_are_impressions_and_no_seen_items(tmp_path):
    rows = [
        ("p", "a", day(0), 1),
        ("q", "a", day(0), 0),
        ("q", "b", day(1), 1),
        ("q", "a", day(8), 1),
        ("q", "b", day(13), 0),
    ]
    rest = "[relevance]\nmin_value = 1\n[evaluation]\nk = 1\n[impressions]\nfrom_log = true\n" + POPULAR
    project = build(write_study(tmp_path, rows, columns=COLUMNS | {"value": "click"}, rest=rest), "verdict")
    assert select(project, "SELECT item_id FROM recommendations") == [("a",)]
    assert select(project, "SELECT value FROM metrics WHERE view = 'ips' AND k = 1") == [(1,)]
    assert any("effective sample of under 100" in text for text in project.warnings())
