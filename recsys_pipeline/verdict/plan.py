"""The plan for the next A/B test: the arms that add most to the expected best result among all that get tested."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from recsys_pipeline.verdict.forecast import Forecast

CLEARLY_BEHIND = 0.1  # a variant with a smaller chance to beat the baseline is not put forward


class Arm(NamedTuple):
    variant: str
    role: str  # baseline, favourite or explorer
    gain: float = np.nan  # what it adds to the expected best, as a share of the favourite's forecast


def plan(
    forecast: Forecast, arms: int, baseline: str | None = None, in_test: bool = True, blocked: Collection[str] = ()
) -> list[Arm]:
    """The baseline if it is `in_test` or the best, the variant with the best forecast, and then one arm at a time.

    A near-twin of an arm adds almost nothing, so twins exclude each other. If the favourite was tested before, it
    also ties the new experiment's level to the old one's.
    """
    names, draws = forecast.names, forecast.draws
    is_open = ~np.isin(names, list(blocked))
    chosen: list[Arm] = []
    if baseline:
        is_open &= forecast.chance_to_beat(baseline) >= CLEARLY_BEHIND
        is_best = forecast.value[names.index(baseline)] >= forecast.value[is_open].max(initial=-np.inf)
        if in_test or is_best:
            chosen.append(Arm(baseline, "baseline"))
    if not is_open.any():
        return chosen
    favourite = min(np.flatnonzero(is_open), key=lambda row: (-forecast.value[row].round(12), names[row]))
    chosen.append(Arm(names[favourite], "favourite"))
    is_known = forecast.tested | np.isin(names, [arm.variant for arm in chosen])
    best = draws[is_known & ~np.isin(names, list(blocked))].max(axis=0)
    is_open[favourite] = False
    while len(chosen) < arms and is_open.any():
        gains = np.maximum(draws - best, 0).mean(axis=1)
        row = max(np.flatnonzero(is_open), key=lambda row: (gains[row], forecast.value[row]))
        chosen.append(Arm(names[row], "explorer", gains[row] / (abs(forecast.value[favourite]) or 1)))
        best, is_open[row] = np.maximum(best, draws[row]), False
    return chosen
