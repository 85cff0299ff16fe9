"""How strong evidence must be: at one planned look, or at any time while a test runs.

A running test gets the normal-mixture confidence sequence (Robbins, 1970; Waudby-Smith et al., arXiv 2103.06476). Its
clock is the precision of the relative lift, so it needs no planned size, and it asks for more where events are few.
"""

import math

from scipy.special import ndtr, ndtri

from recsys_pipeline.significance import ALPHA

# The spread of the mixture. Intervals are at their narrowest, 1.55 times those of a single look, where a lift of about
# this size can just be found, and within a tenth of that from 4% to 38%.
USUAL_LIFT = 0.15


def critical_z(error: float, final: bool, alpha: float = ALPHA) -> float:
    """The half-width of a two-sided interval in standard errors. `error` is that of the relative lift.

    >>> round(critical_z(0.05, final=True), 2), round(critical_z(0.05, final=False), 2)
    (1.96, 3.04)
    """
    if final:
        return float(ndtri(1 - alpha / 2))
    precision = (USUAL_LIFT / error) ** 2
    return math.sqrt((1 + 1 / precision) * (math.log1p(precision) - 2 * math.log(alpha)))


def p_value_of(z: float, error: float, final: bool) -> float:
    """Two-sided: the `alpha` at which `critical_z` is this z."""
    if final:
        return float(2 * ndtr(-abs(z)))
    precision = (USUAL_LIFT / error) ** 2
    return min(1.0, math.sqrt(1 + precision) * math.exp(-z * z / 2 * precision / (1 + precision)))
