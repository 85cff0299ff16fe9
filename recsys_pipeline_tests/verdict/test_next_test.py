"""The next test: its arms, its size for the traffic that there is, and its block for the study."""

import tomllib
from datetime import date

import numpy as np
import pytest

from recsys_pipeline.experiments.arms import Summary
from recsys_pipeline.experiments.comparison import compare
from recsys_pipeline.experiments.readout import read_out
from recsys_pipeline.experiments.sizing import detectable_lift, growth_needed, lift_error
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.conclusion import FromStudy, conclude
from recsys_pipeline.verdict.decision import decide
from recsys_pipeline.verdict.forecast import Forecast
from recsys_pipeline.verdict.leaderboard import Measure, rank_variants
from recsys_pipeline.verdict.shortlist import Prospects
from recsys_pipeline.verdict.traffic import WeeklyUsers
from recsys_pipeline_tests.verdict.test_decision import evidence, interleaved, live, online

TRUTH = [0.5, 0.7, 0.68, 0.66, 0.64]


def verdict(experiments=(), full=TRUTH, prospects=None, truth=TRUTH, **settings):
    ranked = rank_variants(
        "recommender", Measure.of_lists(Objective(iqr_coef=0)), evidence(truth), evidence(full), None, 0
    )
    draws = np.array(truth)[:, None] * np.random.default_rng(0).lognormal(0, 0.1, (5, 500))
    forecast = Forecast([f"v{at}" for at in range(5)], np.array(truth), draws, np.full(5, bool(experiments)))
    known = Prospects(forecast, np.eye(5), first_monday=date(2024, 3, 4))._replace(**prospects or {})
    study = FromStudy(read_out(experiments, "v0") if experiments else None, prospects=known, forecast_sources=["it"])
    found = conclude(decide(evidence(truth), "v0"), ranked.board, ranked.facts, None, Verdict(**settings), study)
    rows = found.tables["verdict"]
    blocks = [LiveExperiment(**tomllib.loads(text)["experiments"][0]) for text in rows.sentence[rows.topic == "block"]]
    return list(found.tables["shortlist"].variant), " ".join(rows.sentence), next(iter(blocks), None)


def test_a_test_of_the_stated_size_finds_the_stated_lift_four_times_in_five():
    error = lift_error(200_000, 0.02, 2)
    lift = detectable_lift(error, 2)
    counts = np.random.default_rng(0).binomial(100_000, [0.02 * (1 + lift), 0.02], (1000, 2))
    found = [
        compare([[Summary.of_conversions(100_000, count) for count in pair]], False).evidence.low > 0 for pair in counts
    ]
    assert 0.78 < np.mean(found) < 0.88 and growth_needed(error, lift, 2) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("visitors", "arms", "design", "can_tell"),
    [
        (500_000, 3, "split", True),
        (55_000, 2, "split", True),
        (35_000, 3, "interleaved", True),
        (2000, 2, "interleaved", False),
    ],
)
def test_the_plan_fits_the_traffic_and_all_describe_one_test(visitors, arms, design, can_tell):
    shortlist, said, block = verdict(visitors_per_week=visitors)
    assert (len(shortlist), shortlist[0], block.design, list(block.arms)) == (arms, "v0", design, shortlist)
    assert f"test of {arms} arms can find" in said and said.startswith(
        f"A/B test {' and '.join(shortlist[1:])} against v0."
    )
    assert ("No test of 2 weeks is likely to tell" in said) != can_tell
    assert sum(block.arms.values()) == pytest.approx(1) and (block.start, block.end) == (
        date(2024, 3, 4),
        date(2024, 3, 18),
    )


def test_a_log_of_orders_is_sized_by_its_buyers_and_lists_made_elsewhere_are_not_interleaved():
    _, said, block = verdict(prospects={"weekly_users": WeeklyUsers(400, 400), "only_split": ["v0"]})
    assert "With the log's 400 users a week who convert, a split test of 2 arms" in said and block.design == "split"
    assert "each of 3 arms needs about 800,000 visitors" in verdict()[1]


def test_the_winners_of_both_offline_tests_are_arms_and_one_without_a_case_never_is():
    shortlist, said, _ = verdict(full=[0.5, 0.6, 0.6, 0.6, 0.9])
    assert shortlist == ["v0", "v1", "v4"] and "v4 wins the full test, which the other disputes." in said
    assert verdict(prospects={"without_case": ["v2", "v3", "v4"]}, arms=5)[0] == ["v0", "v1"]
    assert "is a long shot: its forecast is lower, but it lists quite different items" in verdict()[1]


def test_after_interleaving_comes_a_split_test_and_while_one_runs_no_other_is_planned():
    shortlist, said, block = verdict(interleaved(0.03), visitors_per_week=2000)
    assert (shortlist, block.design) == (["v0", "v1"], "split") and "was preferred in the interleaved test" in said
    shortlist, said, block = verdict(live(7, 200, 240))
    assert (shortlist, block) == (["v0", "v1"], None) and said.startswith("Wait: experiment spring")


def test_a_plan_follows_any_decision_that_leaves_hope():
    assert "To look for more after that, test v0, v1" in verdict(online(200, 300))[1]
    assert "Testing it again ties the new results" in verdict(online(200, 300))[1]
    assert "If you test all the same" in verdict(truth=[0.5, 0.48, 0.3, 0.3, 0.3])[1]
    assert verdict(truth=[0.5, 0.2, 0.2, 0.2, 0.2])[::2] == (["v0"], None)
