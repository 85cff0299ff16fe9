"""What gives away lists that have seen the test: items that did not exist yet, and hits that no honest model gets."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Ids, Ints, Mask, positions
from recsys_pipeline.metrics.targets import Targets

MOST_UNBORN, FEWEST_UNBORN = 0.005, 3  # a share of the listed places, and a number of distinct items
FAR_ABOVE = 2.0  # times the hits of an honest model
STANDARD_ERRORS = 2.0


class Unborn(NamedTuple):
    """Listed items that the fold's catalogue lacks, and that turn up in its test."""

    items: list[str]
    share: float  # of the listed places

    @property
    def is_telling(self) -> bool:
        return len(self.items) >= FEWEST_UNBORN and self.share > MOST_UNBORN


def unborn_items(listed: Ids, targets: Targets, catalogue_size: int) -> Unborn:
    is_unborn = positions(listed, targets.item_ids) >= catalogue_size
    return Unborn(sorted(listed.filter(is_unborn).unique().to_pylist()), float(is_unborn.mean()))


class NewItemHits(NamedTuple):
    """On items that are new to their user, since any model can foresee a repeat."""

    own: int
    honest: int  # of the best honest model, in as many places


def implausible_hits(
    lists: Ints, honest: Iterable[Ints], targets: Targets, seen: csr_array, k: int
) -> NewItemHits | None:
    """None unless the top k's hits are far above every honest model's. `honest` is read only until one comes near."""
    had = seen.tocoo()
    had_pairs = np.append(np.sort(had.row.astype(np.int64) * seen.shape[1] + had.col), np.iinfo(np.int64).max)

    def new_places(items: Ints) -> Mask:
        pairs = np.arange(len(items))[:, None] * seen.shape[1] + items
        return (items >= 0) & (had_pairs[np.searchsorted(had_pairs, pairs)] != pairs)

    is_new = new_places(lists[:, :k])
    own, best = _hits_by_query(lists[:, :k], is_new, targets), 0
    for other in honest:
        # Lists that hold repeats leave fewer places for new items, so each query gets equally many on both sides.
        is_counted = new_places(other)
        is_counted &= is_counted.cumsum(axis=1) <= is_new.sum(axis=1, keepdims=True)
        theirs = _hits_by_query(other, is_counted, targets)
        lead = own - FAR_ABOVE * theirs
        if lead.sum() <= STANDARD_ERRORS * np.sqrt(lead @ lead):
            return None
        best = max(best, int(theirs.sum()))
    return NewItemHits(int(own.sum()), best)


def _hits_by_query(lists: Ints, is_counted: Mask, targets: Targets) -> Ints:
    return np.bincount(targets.hits(np.where(is_counted, lists, -1)).query, minlength=len(lists))
