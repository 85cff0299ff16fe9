from dataclasses import replace

import numpy as np
import pytest

from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline.simulation.traffic import simulate_week

SETTINGS = ShopSettings(users=6000, items=200)


def week(**changes):
    return simulate_week(Shop(replace(SETTINGS, **changes)), 2)


def test_the_seed_decides_the_log():
    assert week().events.equals(week().events)
    assert not week().events.equals(week(seed=1).events)


def test_logging_favours_hits_and_random_exposure_does_not():
    def top_share(rows):
        return rows.item.value_counts(normalize=True).head(20).sum()

    biased, fair = week(random_share=0.3).impressions, week(bias=0).impressions
    assert top_share(biased[~biased.is_random]) > 0.45
    assert max(top_share(biased[biased.is_random]), top_share(fair)) < 0.2


def test_purchases_follow_the_true_preferences_less_the_lost_ones():
    shop, traffic = Shop(replace(SETTINGS, lost_purchases=0.5)), week(lost_purchases=0.5)
    shown = traffic.impressions
    expected = shop.conversion_probability(shown.user.to_numpy(), shown.item.to_numpy(), 2).sum() / 2
    assert np.count_nonzero(traffic.events.event == 2) == pytest.approx(expected, rel=0.12)
    assert (shop.launch[shown.item] <= 2).all()
