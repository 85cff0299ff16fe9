"""Metrics beyond accuracy: what kind of items the top k holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.metrics.diversity import diversity
from recsys_pipeline.metrics.measured import Measured
from recsys_pipeline.metrics.targets import Hits, Targets


@dataclass(frozen=True)
class Catalogue:
    """Items numbered from `len(popularity)` on are outside the catalogue."""

    popularity: Ints  # distinct training users with a positive on each item
    users: int  # training users with any positive; 0 where the training data is not known
    categories: csr_array | None = None  # items by categories
    groups: Ints | None = None  # see `popularity_groups`
    new: Ints | None = None  # the items that count as new, where times tell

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


@dataclass(frozen=True)
class TopLists:
    """One variant's lists, with all that a `ListMetric` may look at."""

    lists: Ints
    hits: Hits
    targets: Targets
    catalogue: Catalogue
    ks: Sequence[int]  # ascending
    reference: Ints | None = None  # the lists of the variant that `evaluation.intersection` names

    def lengths(self, k: int) -> Ints:
        return self._scanned[0][self.ks.index(k)]

    def times_listed(self, k: int) -> Ints:
        """For each item of the catalogue."""
        return self._scanned[2][self.ks.index(k), :-1]

    def mean_trait(self, column: int, k: int) -> Measured | None:
        """Of one of `Catalogue.traits`, over the lists that are not empty."""
        answered = int(np.count_nonzero(self.lengths(k)))
        if not (answered and self.catalogue.users):
            return None
        return Measured(self._scanned[1][self.ks.index(k), column] / answered, answered)

    @cached_property
    def diversity(self) -> dict[int, Measured]:
        categories = self.catalogue.categories
        return diversity(self.lists, categories, self.ks) if categories is not None and categories.nnz else {}

    @cached_property
    def _scanned(self) -> tuple[Ints, Floats, Ints]:
        lengths, sums, first_listed = _scan(self.lists, np.asarray(self.ks, np.int64), self.catalogue.traits)
        return lengths, sums, first_listed.cumsum(axis=0)


def short_list_share(lists: Ints, hits: Hits, targets: Targets, k: int) -> float:
    """The share of known queries whose list has under k misses while a target is unlisted, so `pauc` may be low."""
    found = np.bincount(hits.query, minlength=len(lists))
    too_short = (np.count_nonzero(lists >= 0, axis=1) - found < k) & (found < np.diff(targets.offsets))
    return np.count_nonzero(too_short) / max(targets.known, 1)


@kernel()
def _scan(lists: Ints, ks: Ints, traits: Floats) -> tuple[Ints, Floats, Ints]:
    """At each k: each list's length, the sums of the lists' mean traits, and each item's listings since the last k."""
    outside = len(traits) - 1
    lengths, sums = np.zeros((len(ks), len(lists)), np.int32), np.zeros((len(ks), 2))
    listed = np.zeros((len(ks), len(traits)), np.int32)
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
                    listed[at, item] += 1
            lengths[at, query] = length
            if length:
                sums[at, 0] += popularity / length
                sums[at, 1] += novelty / length
    return lengths, sums, listed
