"""Simulated A/B tests: what lists would earn under the shop's true preferences."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Ints
from recsys_pipeline.simulation.shop import Shop


def true_conversion(shop: Shop, users: Ints, items: Ints, week: int) -> float:
    """The share of these users who would buy from their list. `items` has the shop's numbers, or -1."""
    chance = shop.conversion_probability(users[:, None], items, week) * (items >= 0)
    return float(np.mean(1 - np.prod(1 - chance, axis=1, dtype=float)))


def ab_test(rates: Mapping[str, float], visitors: int, rng: np.random.Generator) -> pd.DataFrame:
    """One experiment, with this many visitors in each arm."""
    conversions = rng.binomial(visitors, list(rates.values()))
    return pd.DataFrame({"variant": list(rates), "users": visitors, "conversions": conversions})
