"""The forecast and the plan, in a world of three families of near-twins."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from recsys_pipeline.experiments.arms import of_conversions, of_values
from recsys_pipeline.simulation.ab_tests import ab_test
from recsys_pipeline.verdict.bootstrap import Estimates, bootstrap
from recsys_pipeline.verdict.forecast import Forecaster, OfflineEstimate
from recsys_pipeline.verdict.gaussian_process import GaussianProcess, Observations
from recsys_pipeline.verdict.likeness import overlaps
from recsys_pipeline.verdict.plan import plan

NAMES = [f"{family}{twin}" for family in "abc" for twin in range(4)] + ["poor"]
FAMILY = np.array([name[0] for name in NAMES])
LIKENESS = 0.99 * (FAMILY[:, None] == FAMILY) + 0.01 * np.eye(13)
OFFLINE = np.array([1, 0.99, 0.98, 0.97, 0.93, 0.92, 0.91, 0.9, 0.88, 0.87, 0.86, 0.85, 0.2])
TRUTH = pd.Series(0.05 * OFFLINE * np.where(FAMILY == "c", 1.4, 1), NAMES)  # the log undersells family c


def estimate(values, bias):
    return OfflineEstimate(Estimates(values, values[:, None] + np.zeros(10), 100), bias)


@pytest.fixture(scope="module")
def forecaster():
    return Forecaster(NAMES, [estimate(OFFLINE, 0.2)], LIKENESS)


def results(names, experiment="1", season=1):
    rows = ab_test((season * TRUTH[names]).to_dict(), 200_000, np.random.default_rng(0))
    return [of_conversions({row.variant: (row.users, row.conversions) for row in rows.itertuples()}, experiment)]


def test_without_results_the_forecast_is_the_offline_value_and_twins_exclude_each_other(forecaster):
    before = forecaster.forecast()
    assert before.value == pytest.approx(OFFLINE) and before.table().chance_best.sum() == pytest.approx(1)
    assert [arm.variant[0] for arm in plan(before, 3)] == ["a", "b", "c"]
    assert [arm.variant for arm in plan(before, 2, "b3", barred=["a0"])] == ["b3", "a1"]
    assert "poor" not in [arm.variant for arm in plan(before, 13, "b3")]


def test_one_arms_result_moves_its_untested_twins_and_the_forecast_has_online_units(forecaster):
    after = forecaster.forecast(results(["a0", "b0", "c3"])).table().set_index("variant")
    assert after.index[0][0] == "c" and after.chance_best.filter(like="c").sum() > 0.95 and after.tested.sum() == 3
    assert after.value["c3"] == pytest.approx(TRUTH["c3"], rel=0.03)
    assert ((after.low <= TRUTH[after.index]) & (TRUTH[after.index] <= after.high)).mean() > 0.9


def test_a_better_season_is_no_merit(forecaster):
    online = results(["a0", "c0"]) + results(["a0", "b0"], "2", season=2)
    after = forecaster.forecast(online).table().set_index("variant")
    assert after.index[0][0] == "c" and after.value["c0"] == pytest.approx(2 * TRUTH["c0"], rel=0.05)


def test_a_past_forecast_knows_no_later_experiment(forecaster):
    first, again = results(["a0", "c0"]), results(["c0", "a0"], "2")
    checks = forecaster.checks(first + again, "a0")
    assert list(checks.variant) == ["c0", "c0"] and checks[:1].equals(forecaster.checks(first, "a0"))
    assert checks.forecast[0] < 0.95 * checks.result[0]  # nothing foretold its success
    assert checks.forecast[1] == pytest.approx(checks.result[1], rel=0.03) and checks.held[1]


def test_results_without_counts_that_may_be_negative(forecaster):
    online = [of_values({"a0": -1.0, "b0": -2.0, "c0": 3.0})]
    assert forecaster.forecast(online).table().variant[0][0] == "c"


def test_many_small_experiments_tell_what_one_large_one_does(forecaster):
    days = [of_conversions({"a0": (1000, 50), "c0": (1000, 60)}, str(day)) for day in range(300)]
    whole = [of_conversions({"a0": (300_000, 15_000), "c0": (300_000, 18_000)})]
    assert forecaster.forecast(days).value == pytest.approx(forecaster.forecast(whole).value)


def test_an_arm_without_a_conversion_gains_nothing_and_no_rate_is_negative(forecaster):
    after = forecaster.forecast([of_conversions({"a0": (100_000, 50), "poor": (50, 0)})])
    assert after.value[-1] < after.value[0] and after.draws.min() > 0 and after.lift("poor", "a0")[1] > -1


def test_the_process_equals_one_that_keeps_every_row():
    rng = np.random.default_rng(0)
    seen = Observations(rng.integers(0, 9, 40), np.arange(40) // 4, rng.normal(size=40), rng.uniform(0.1, 1, 40))
    among = 4 * LIKENESS[np.ix_(seen.variant, seen.variant)] + 3 * (seen.experiment == seen.experiment[:, None])
    rows = multivariate_normal(OFFLINE[seen.variant], among + np.diag(seen.noise**2))
    mean = OFFLINE + 4 * LIKENESS[:, seen.variant] @ np.linalg.solve(rows.cov, seen.value - rows.mean)
    process = GaussianProcess(LIKENESS, seen, level_variance=3)
    assert process.corrected(OFFLINE[:, None], 2)[:, 0] == pytest.approx(mean)
    constant = 20 * np.log(2 * np.pi) + 5 * np.log(3)
    assert process.log_evidence(OFFLINE, 2) - constant == pytest.approx(rows.logpdf(seen.value))


def test_a_trusted_offline_estimate_outweighs_the_log():
    both = [estimate(TRUTH.to_numpy(), 0.07), estimate(OFFLINE, 0.2)]
    assert Forecaster(NAMES, both, LIKENESS).forecast().table().variant[0] == "c0"


def test_a_tiny_test_with_one_lucky_hit_does_not_overturn_the_log():
    hits = np.zeros((13, 30))
    hits[12, 0] = 1
    both = [estimate(OFFLINE, 0.2), OfflineEstimate(bootstrap(hits), 0.07)]
    found = Forecaster(NAMES, both, LIKENESS).forecast()
    assert found.value[0] - found.value[8] > (OFFLINE[0] - OFFLINE[8]) / 2


def test_overlap_ignores_order_and_empty_places():
    assert overlaps(np.array([[[1, 2, -1]], [[2, 1, -1]], [[2, 3, -1]]]))[0] == pytest.approx([1, 1, 0.5])
