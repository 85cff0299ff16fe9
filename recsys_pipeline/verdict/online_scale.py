"""Online results on the scale on which the forecast adds them up: their logarithm, since a season multiplies them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats
from recsys_pipeline.experiments.arms import CONVERSION, Experiment, Summary
from recsys_pipeline.experiments.readout import arm_summaries

FEW_EVENTS = 10  # below which a logarithm strays, and with none has no value
CHANGE_DOUBT = 0.3  # how far a variant may be from what it was when it was tested
LEAST_NOISE = 1e-4


class Scale(NamedTuple):
    unit: float | None = None  # of results that can be negative, and so have no logarithm
    ceiling: float = math.inf

    def back(self, values: Floats) -> Floats:
        return np.minimum(np.exp(values), self.ceiling) if self.unit is None else values * self.unit


def scaled_results(experiments: Sequence[Experiment]) -> tuple[pd.DataFrame, Scale]:
    """experiment, variant, result, and its `value` and `noise` on the scale. The noise is NaN where it is not known."""
    arms_of = [(experiment, _arms(experiment)) for experiment in experiments]
    summaries = [summary for _, arms in arms_of for summary in arms.values()]
    scale = Scale(ceiling=1.0 if experiments and experiments[-1].outcome == CONVERSION else math.inf)
    if any(arm.mean < 0 or not (arm.mean or arm.has_noise) for arm in summaries):
        scale = Scale(float(np.mean([abs(arm.mean) for arm in summaries])) or 1.0)
    rows = [
        (experiment.name, name, arms[name].mean, value, math.hypot(noise, doubt))
        for experiment, arms in arms_of
        for name, value, noise in _on_scale(arms, scale)
        for doubt in [CHANGE_DOUBT if name in experiment.changed else LEAST_NOISE]
    ]
    return pd.DataFrame(rows, columns=["experiment", "variant", "result", "value", "noise"]), scale


def _arms(experiment: Experiment) -> dict[str, Summary]:
    """An interleaved arm fills its share of a list. Alone it would fill all, and earn what is nobody's too."""
    arms = arm_summaries(experiment)
    if not experiment.is_interleaved or not arms:
        return arms
    variance = len(arms) ** 2 * sum(arm.variance for arm in arms.values()) / (len(arms) - 1) / 2
    return {
        name: Summary(arm.users, len(arms) * arm.mean + experiment.unclaimed, variance) for name, arm in arms.items()
    }


def _on_scale(arms: dict[str, Summary], scale: Scale) -> Iterator[tuple[str, float, float]]:
    if scale.unit:
        for name, arm in arms.items():
            yield name, arm.mean / scale.unit, math.sqrt(arm.variance / arm.users) / scale.unit
    elif not any(arm.users * arm.mean**2 <= FEW_EVENTS * arm.variance for arm in arms.values()):
        for name, arm in arms.items():
            yield name, math.log(arm.mean), math.sqrt(arm.variance / arm.users) / arm.mean
    elif (together := Summary.weighted(list(arms.values()))).mean:
        # The logarithm's tangent at the mean of all arms, which needs no arm to have an event.
        for name, arm in arms.items():
            noise = math.sqrt(max(together.variance, arm.variance) / arm.users) / together.mean
            yield name, math.log(together.mean) + arm.mean / together.mean - 1, noise
