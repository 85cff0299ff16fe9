"""The Gini index of how often items are listed."""

from typing import TYPE_CHECKING

import numpy as np

from recsys_pipeline.metrics.measured import Measured
from recsys_pipeline.metrics.metric import ListMetric

if TYPE_CHECKING:
    from recsys_pipeline.metrics.beyond import TopLists


def _gini(top: "TopLists", k: int) -> Measured | None:
    counts = np.sort(top.times_listed(k))
    if not counts.any():
        return None
    size = len(counts)
    return Measured((2 * np.arange(1, size + 1) - size - 1) @ counts / (size * counts.sum()), len(top.lists))


GINI = ListMetric(
    "gini",
    "How unevenly the lists spread over the catalogue: 0 if all items are listed alike, and near 1 if few are.",
    "Σ (2 i - N - 1) cᵢ / (N Σ cᵢ), where cᵢ counts the listings of the i-th least listed item",
    _gini,
    lower_is_better=True,
)
