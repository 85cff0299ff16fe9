"""The error rates that offline and online statistics share, and Holm's correction."""

from collections.abc import Sequence

import numpy as np

from recsys_pipeline.arrays import Floats

ALPHA = 0.05
POWER = 0.8


def holm(p_values: Sequence[float] | Floats) -> Floats:
    """Holm's adjusted p-values: reject those of at most `ALPHA`. statsmodels has them too, but is slow to import.

    >>> holm([0.01, 0.04, 0.03]).tolist()
    [0.03, 0.06, 0.06]
    """
    given = np.asarray(p_values, float)
    order, adjusted = np.argsort(given, kind="stable"), np.empty(len(given))
    adjusted[order] = np.maximum.accumulate(given[order] * np.arange(len(given), 0, -1))
    return np.minimum(adjusted, 1.0)
