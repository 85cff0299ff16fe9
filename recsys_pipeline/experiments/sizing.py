"""What an experiment of some size can find, read as the readout reads a running one."""

import math

from scipy.special import ndtri

from recsys_pipeline.experiments.looks import critical_z
from recsys_pipeline.significance import ALPHA, POWER

INTERLEAVING_GAIN = 2.5  # how many times fewer users it needs on purchases: a little under the benchmark's median


def lift_error(visitors: float, rate: float, arms: int) -> float:
    """The standard error of a relative lift, where so many visitors are split evenly."""
    return math.sqrt(2 * arms * (1 - rate) / (rate * visitors))


def detectable_lift(error: float, arms: int) -> float:
    """The smallest that is found with 80% power.

    >>> round(detectable_lift(lift_error(40_000, 0.02, 2), 2), 2)
    0.31
    """
    return math.expm1(min(_errors_needed(error, arms, POWER) * error, 700))


def growth_needed(error: float, lift: float, arms: int, power: float = POWER) -> float:
    """How many times as many users it takes to find that lift."""
    needed = math.log1p(lift) / 4
    for _ in range(5):  # the threshold depends a little on the size
        needed = math.log1p(lift) / _errors_needed(needed, arms, power)
    return (error / needed) ** 2


def _errors_needed(error: float, arms: int, power: float) -> float:
    return critical_z(error, final=False, alpha=ALPHA / max(arms - 1, 1)) + float(ndtri(power))
