"""Metrics beyond accuracy: what kind of items the top k holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.metrics.diversity import diversity
from recsys_pipeline.metrics.targets import Hits, Targets


@dataclass(frozen=True)
class Catalogue:
    """Items numbered from `len(popularity)` on are outside the catalogue."""

    popularity: Ints  # distinct training users with a positive on each item
    users: int  # training users with any positive; 0 where the training data is not known
    categories: csr_array | None = None  # items by categories
    groups: Ints | None = None  # see `popularity_groups`

    @cached_property
    def traits(self) -> Floats:
        """Popularity and novelty by item, and in a last row for any item outside."""
        popularity = np.append(self.popularity, 0)
        return np.column_stack([popularity, -np.log2(np.maximum(popularity, 1) / max(self.users, 1))])

    @cached_property
    def obviousness(self) -> Floats:
        """(N + 1 - dense rank by popularity) / N, and 0 for an item that no training user liked."""
        size = len(self.popularity)
        dense_rank = np.unique(-self.popularity, return_inverse=True)[1] + 1
        return np.append(np.where(self.popularity > 0, (size + 1 - dense_rank) / size, 0.0), 0.0)


def beyond_accuracy(
    lists: Ints, hits: Hits, targets: Targets, catalogue: Catalogue, ks: Sequence[int]
) -> Iterator[tuple[str, int, float, int]]:
    """(metric, k, value, the number of queries behind it), for each that can be computed. `ks` must ascend."""
    if not (size := len(catalogue.popularity)):
        return
    if catalogue.categories is not None and catalogue.categories.nnz:
        yield from diversity(lists, catalogue.categories, ks)
    lengths, sums, best_rank = _scan(lists, np.asarray(ks, np.int64), catalogue.traits)
    obviousness = catalogue.obviousness[np.minimum(targets.item[hits.target], size)]
    surprise = np.maximum(0.0, (size + 1 - hits.rank) / size - obviousness)
    for at, k in enumerate(ks):
        if (answered := int(np.count_nonzero(lengths[at]))) and catalogue.users:
            yield "popularity", k, sums[at, 0] / answered, answered
            yield "novelty", k, sums[at, 1] / answered, answered
        yield "coverage", k, np.count_nonzero(best_rank[:size] <= k) / size, len(lists)
        if targets.known and catalogue.users:
            within = hits.rank <= k
            total = np.sum(surprise[within] / lengths[at, hits.query[within]])
            yield "serendipity", k, total / targets.known, targets.known


def short_list_share(lists: Ints, hits: Hits, targets: Targets, k: int) -> float:
    """The share of known queries whose list has under k misses while a target is unlisted, so `pauc` may be low."""
    found = np.bincount(hits.query, minlength=len(lists))
    too_short = (np.count_nonzero(lists >= 0, axis=1) - found < k) & (found < np.diff(targets.offsets))
    return np.count_nonzero(too_short) / max(targets.known, 1)


@njit(cache=True, nogil=True)
def _scan(lists: Ints, ks: Ints, traits: Floats) -> tuple[Ints, Floats, Ints]:
    """Each list's length at each k, the sums of the lists' mean traits, and each item's best rank."""
    outside = len(traits) - 1
    lengths, sums = np.zeros((len(ks), len(lists)), np.int32), np.zeros((len(ks), 2))
    best_rank = np.full(len(traits), ks[-1] + 1, np.int32)
    for query in range(len(lists)):
        place, length, popularity, novelty = 0, 0, 0.0, 0.0
        for at in range(len(ks)):
            while place < min(ks[at], lists.shape[1]):
                item = min(lists[query, place], outside)
                place += 1
                if item >= 0:
                    length += 1
                    popularity += traits[item, 0]
                    novelty += traits[item, 1]
                    best_rank[item] = min(best_rank[item], place)
            lengths[at, query] = length
            if length:
                sums[at, 0] += popularity / length
                sums[at, 1] += novelty / length
    return lengths, sums, best_rank
