"""Views: ways of counting one test's targets. A view never touches training data or lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.arrays import Floats, Hashes, Ints, hash_ids, mix, offsets_of
from recsys_pipeline.metrics.targets import Targets

LOW_TEST_SHARE = 0.1


@dataclass(frozen=True)
class View:
    name: str
    keep: Floats  # the probability that each target counts
    iqr_coef: float | None = None
    level: float | None = None  # any other parameter, such as the threshold of `min_value`


def full_view(targets: Targets) -> View:
    return View("full", np.ones(len(targets)))


def min_value_view(targets: Targets, threshold: float) -> View:
    return View("min_value", (targets.value >= threshold).astype(float), level=threshold)


def strata_of(column: pa.ChunkedArray, n_items: int) -> Ints:
    """A group number for each item. Items with one set of categories are a group, and so are all without a value."""
    names = pc.binary_join(column, "|") if pa.types.is_list(column.type) else column
    groups = pc.dictionary_encode(names.combine_chunks()).indices.fill_null(-1).to_numpy()
    return np.append(groups, np.full(n_items - len(groups), -1))


class Debiaser:
    """Caps how many targets an item may have, at max(1, floor(Q3 + coefficient * (Q3 - Q1))).

    `strata` gives each item a group number; quartiles and caps are then per group.
    """

    def __init__(self, targets: Targets, strata: Ints | None = None) -> None:
        self.targets = targets
        self.counts = np.bincount(targets.item, minlength=len(targets.item_ids))
        groups = np.zeros(len(targets), int) if strata is None else strata[targets.item]
        _, self._group = np.unique(groups, return_inverse=True)
        self.quartiles = np.array(
            [
                np.quantile(self.counts[np.unique(targets.item[self._group == group])], [0.25, 0.75])
                for group in range(self._group.max(initial=-1) + 1)
            ]
        ).reshape(-1, 2)

    def caps(self, iqr_coef: float) -> Floats:
        """The cap of each group."""
        q1, q3 = self.quartiles.T
        # The margin keeps a product such as 0.7 * 10 from falling just short of its whole number.
        return np.maximum(1, np.floor(q3 + iqr_coef * (q3 - q1) + 1e-9))

    def exact(self, iqr_coef: float) -> View:
        caps = self.caps(iqr_coef)[self._group]
        return View("iqr", np.minimum(1.0, caps / self.counts[self.targets.item]), iqr_coef)

    def sampled(self, iqr_coefs: Sequence[float], seed: int) -> Iterator[View]:
        """Each item keeps its targets of lowest hash, so draws are nested and ignore row order."""
        order = np.lexsort((mix(self._pair_hashes, seed), self.targets.item))
        place = np.empty(len(order), np.int64)
        place[order] = np.arange(len(order)) - offsets_of(self.targets.item, len(self.counts))[self.targets.item[order]]
        for iqr_coef in iqr_coefs:
            yield View("iqr_sampled", (place < self.caps(iqr_coef)[self._group]).astype(float), iqr_coef)

    def warnings(self, iqr_coefs: Sequence[float], with_counts: bool = True) -> list[str]:
        total = len(self.targets)
        kept = {coef: round(self.exact(coef).keep.sum()) for coef in iqr_coefs}
        if not kept or not total:
            return []
        if (self.quartiles[:, 0] == self.quartiles[:, 1]).all():
            counts = f": {min(kept.values()):,} of {total:,} targets remain" if with_counts else ""
            return [f"The IQR of targets per item is 0, so the coefficient does nothing{counts}."]
        thin = [f"{coef:g}" for coef, count in kept.items() if count < LOW_TEST_SHARE * total]
        return [f"Debiasing keeps under {LOW_TEST_SHARE:.0%} of the targets at {', '.join(thin)}."] if thin else []

    @cached_property
    def _pair_hashes(self) -> Hashes:
        targets = self.targets
        return mix(hash_ids(targets.query_ids)[targets.query], hash_ids(targets.item_ids)[targets.item])
