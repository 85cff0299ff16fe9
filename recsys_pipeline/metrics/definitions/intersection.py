"""The overlap with a named variant's lists."""

from typing import TYPE_CHECKING

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.metrics.measured import Measured
from recsys_pipeline.metrics.metric import ListMetric

if TYPE_CHECKING:
    from recsys_pipeline.metrics.beyond import TopLists


def shared_shares(lists: Ints, others: Ints) -> Floats:
    """For each list that is not empty, the share of its items that the query's other list holds too.

    >>> shared_shares(np.array([[1, 2], [3, -1], [-1, -1]]), np.array([[2, 5], [3, 4], [1, 2]])).tolist()
    [0.5, 1.0]
    """
    span = max(lists.max(initial=0), others.max(initial=0)) + 1
    first_key = np.arange(len(lists))[:, None] * span
    shared = np.isin(first_key + lists, (first_key + others)[others >= 0]) & (lists >= 0)
    lengths = np.count_nonzero(lists >= 0, axis=1)
    return shared.sum(axis=1)[lengths > 0] / lengths[lengths > 0]


def _intersection(top: "TopLists", k: int) -> Measured | None:
    if top.reference is None:
        return None
    shares = shared_shares(top.lists[:, :k], top.reference[:, :k])
    return Measured(shares.mean(), len(shares)) if len(shares) else None


INTERSECTION = ListMetric(
    "intersection",
    "The share of a list that the variant named in evaluation.intersection lists too.",
    "items in both top k / items in this top k, averaged over lists that are not empty",
    _intersection,
)
