"""The forecast and the plan, in a world of three families of near-twins."""

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.simulation.ab_tests import ab_test
from recsys_pipeline.verdict.bootstrap import Estimates, bootstrap
from recsys_pipeline.verdict.forecast import Forecaster, OfflineEstimate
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
    return rows.assign(experiment=experiment, value=rows.conversions / rows.users)


def test_without_results_the_forecast_is_the_offline_value_and_twins_exclude_each_other(forecaster):
    before = forecaster.forecast()
    assert before.value == pytest.approx(OFFLINE) and before.table().chance_best.sum() == pytest.approx(1)
    assert [arm.variant[0] for arm in plan(before, 3)] == ["a", "b", "c"]
    assert [arm.variant for arm in plan(before, 2, "b3", blocked=["a0"])] == ["b3", "a1"]
    assert "poor" not in [arm.variant for arm in plan(before, 13, "b3")]


def test_one_arms_result_moves_its_untested_twins_and_the_forecast_has_online_units(forecaster):
    after = forecaster.forecast(results(["a0", "b0", "c3"])).table().set_index("variant")
    assert after.index[0][0] == "c" and after.chance_best.filter(like="c").sum() > 0.95 and after.tested.sum() == 3
    assert after.value["c3"] == pytest.approx(TRUTH["c3"], rel=0.03)
    assert ((after.low <= TRUTH[after.index]) & (TRUTH[after.index] <= after.high)).mean() > 0.9


def test_a_better_season_is_no_merit(forecaster):
    online = pd.concat([results(["a0", "c0"]), results(["a0", "b0"], "2", season=2)], ignore_index=True)
    after = forecaster.forecast(online).table().set_index("variant")
    assert after.index[0][0] == "c" and after.value["c0"] == pytest.approx(2 * TRUTH["c0"], rel=0.05)
    checks = forecaster.checks(online)
    assert len(checks) == 4 and checks.forecast[1] < 0.95 * checks.result[1]  # nothing else foretold c0's success


def test_results_without_counts_that_may_be_negative(forecaster):
    online = pd.DataFrame({"experiment": "1", "variant": ["a0", "b0", "c0"], "value": [-1.0, -2.0, 3.0]})
    assert forecaster.forecast(online).table().variant[0][0] == "c"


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
