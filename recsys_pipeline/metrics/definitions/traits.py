"""What kind of items the top k holds. `TopLists` has the sums behind these, from one compiled pass."""

from typing import TYPE_CHECKING

import numpy as np

from recsys_pipeline.metrics.measured import Measured
from recsys_pipeline.metrics.metric import ListMetric

if TYPE_CHECKING:
    from recsys_pipeline.metrics.beyond import TopLists


def _coverage(top: "TopLists", k: int) -> Measured | None:
    size = len(top.catalogue.popularity)
    return Measured(np.count_nonzero(top.times_listed(k)) / size, len(top.lists)) if size else None


def _serendipity(top: "TopLists", k: int) -> Measured | None:
    hits, targets, size = top.hits, top.targets, len(top.catalogue.popularity)
    if not (targets.known and top.catalogue.users):
        return None
    within = hits.rank <= k
    obviousness = top.catalogue.obviousness[np.minimum(targets.item[hits.target[within]], size)]
    surprise = np.maximum(0.0, (size + 1 - hits.rank[within]) / size - obviousness)
    return Measured(np.sum(surprise / top.lengths(k)[hits.query[within]]) / targets.known, targets.known)


TRAITS = [
    ListMetric(
        "popularity",
        "How many training users liked the listed items.",
        "the mean of u(i) over the list",
        lambda top, k: top.mean_trait(0, k),
        lower_is_better=True,
        aligned_by_default=True,
    ),
    ListMetric(
        "novelty",
        "How little known the listed items are, in bits.",
        "the mean of -log₂(max(u(i), 1) / U)",
        lambda top, k: top.mean_trait(1, k),
        aligned_by_default=True,
    ),
    ListMetric(
        "diversity",
        "How much the listed items differ in category.",
        "the mean over pairs of 1 - Jaccard",
        lambda top, k: top.diversity.get(k),
        aligned_by_default=True,
    ),
    ListMetric(
        "coverage",
        "The share of the catalogue that any list shows.",
        "distinct listed items / N",
        _coverage,
        aligned_by_default=True,
    ),
    ListMetric(
        "serendipity",
        "Hits that a list of popular items would have placed lower.",
        "the mean of hit(i) max(0, (N + 1 - rank) / N - p(i)), where p(i) = (N + 1 - popularity rank) / N",
        _serendipity,
        aligned_by_default=True,
    ),
]
