import json
from pathlib import Path

import numpy as np
import pytest

from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS, estimate, trust_warnings
from recsys_pipeline.metrics.visibility import Visibility
from recsys_pipeline.splits.shown import Shown

# Written by benchmarks/off_policy_obp.py, with Open Bandit Pipeline.
CASE = json.loads((Path(__file__).parent / "reference" / "off_policy.json").read_text())
USER, ITEM, REWARD, PROPENSITY, TOPS, CHANCES = (
    np.array(CASE[name]) for name in ("user", "item", "reward", "propensity", "tops", "chances")
)


class GivenModel:
    def for_pairs(self, user, item):
        return CHANCES[user, item]


def estimated(propensity=PROPENSITY, item=ITEM, least=1e-9):
    always = np.ones(len(USER), bool)
    shown = Shown(
        USER, item, REWARD, USER * np.nan, propensity, 0 * USER, USER, always, np.arange(len(TOPS)), CHANCES.shape[1]
    )
    return estimate(shown, TOPS[None].astype(np.int32), [3], GivenModel(), Visibility.fit(shown), least)


@pytest.mark.parametrize("view", IMPRESSION_VIEWS)
def test_the_estimators_equal_open_bandit_pipelines(view):
    numerators, weights = IMPRESSION_VIEWS[view].per_query(estimated().sums[3])
    assert numerators.sum() / weights.sum() == pytest.approx(CASE["expected"][view], rel=1e-12)


def test_what_cannot_be_trusted_is_said():
    def warnings(found):
        return " ".join(trust_warnings(found, 3, has_propensities=True))

    assert "should average 1" not in warnings(estimated()) and "should average 1" in warnings(estimated(PROPENSITY / 5))
    assert "min_propensity" in warnings(estimated(least=0.2)) and "counts the others" in warnings(
        estimated(item=ITEM % 2)
    )
