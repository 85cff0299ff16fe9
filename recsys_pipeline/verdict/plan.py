"""The plan for the next A/B test: the arms that add most to the expected best result among all that get tested."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from recsys_pipeline.verdict.forecast import Forecast

CLEARLY_BEHIND = 0.1  # a variant with a smaller chance to beat the baseline is not put forward


class Arm(NamedTuple):
    variant: str
    role: str  # baseline, favourite, rival or explorer
    gain: float = np.nan  # what it adds to the expected best, as a share of the favourite's forecast


def plan(
    forecast: Forecast,
    arms: int,
    baseline: str | None = None,
    barred: Collection[str] = (),
    rivals: Collection[str] = (),
    favourite: str | None = None,
) -> list[Arm]:
    """The baseline, the favourite, the `rivals`, and then one arm at a time. A smaller plan is the start of a larger.

    By default the favourite has the best forecast. If it was tested before, it also ties the new experiment's level to
    the old one's. A near-twin of an arm adds almost nothing, so twins exclude each other.
    """
    names, draws = forecast.names, forecast.draws
    is_allowed = ~np.isin(names, list(barred))
    is_open = is_allowed & (forecast.chance_to_beat(baseline) >= CLEARLY_BEHIND if baseline else True)
    chosen = [Arm(baseline, "baseline")] if baseline else []
    if not (favourite in names or is_open.any()):
        return chosen
    if favourite is None or favourite not in names:
        favourite = min((-forecast.value[row].round(12), names[row]) for row in np.flatnonzero(is_open))[1]
    chosen.append(Arm(favourite, "favourite"))
    chosen += [
        Arm(name, "rival") for name in dict.fromkeys(rivals) if name in np.array(names)[is_open] and name != favourite
    ]
    is_chosen = np.isin(names, [arm.variant for arm in chosen])
    best, is_open = draws[is_chosen | (forecast.tested & is_allowed)].max(axis=0), is_open & ~is_chosen
    while len(chosen) < arms and is_open.any():
        gains = np.maximum(draws - best, 0).mean(axis=1)
        row = max(np.flatnonzero(is_open), key=lambda row: (gains[row], forecast.value[row]))
        chosen.append(Arm(names[row], "explorer", gains[row] / (abs(forecast.value[names.index(favourite)]) or 1)))
        best, is_open[row] = np.maximum(best, draws[row]), False
    return chosen[:arms]
