"""A test's targets as integers, and the ranks at which lists hit them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.arrays import Floats, Ids, Ints, Mask, offsets_of, positions
from recsys_pipeline.kernel import kernel


@dataclass(frozen=True)
class Targets:
    """Distinct (query, item) pairs, sorted by query. A query without any is unknown."""

    query_ids: Ids
    item_ids: Ids
    query: Ints
    item: Ints
    value: Floats  # NaN where the test has no values
    revenue: Floats | None = None
    popularity: Ints | None = None  # of the catalogue's items, in training users

    @classmethod
    def from_table(cls, table: pa.Table, query_ids: Ids, catalogue: Ids) -> Self:
        """From rows of query_id, item_id, value and maybe revenue. Items new to the catalogue are numbered after it."""
        named = table["item_id"].unique()
        item_ids = pa.concat_arrays([catalogue, named.filter(pc.invert(pc.is_in(named, catalogue))).sort()])
        query, item = positions(table["query_id"], query_ids), positions(table["item_id"], item_ids)
        targets = cls.from_codes(query_ids, item_ids, query, item, table["value"].to_numpy())
        if "revenue" not in table.column_names:
            return targets
        pair = np.unique(query.astype(np.int64) * len(item_ids) + item, return_inverse=True)[1]
        return replace(targets, revenue=np.bincount(pair, table["revenue"].fill_null(0).to_numpy()).astype(float))

    @classmethod
    def from_codes(cls, query_ids: Ids, item_ids: Ids, query: Ints, item: Ints, value: Floats | None = None) -> Self:
        """Repeated rows are one target, with their greatest value."""
        value = np.full(len(query), np.nan) if value is None else value
        order = np.lexsort((-value, item, query))
        query, item, value = query[order], item[order], value[order]
        first = (np.diff(query, prepend=-1) != 0) | (np.diff(item, prepend=-1) != 0)
        return cls(query_ids, item_ids, query[first].astype(np.int32), item[first].astype(np.int32), value[first])

    def __len__(self) -> int:
        return len(self.query)

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.query, len(self.query_ids))

    @cached_property
    def known(self) -> int:
        return int(np.count_nonzero(np.diff(self.offsets)))

    def hits(self, lists: Ints) -> "Hits":
        """`lists` has a row of item numbers for each query, and -1 in an empty place."""
        return Hits(*_find_hits(lists, self.offsets, self.item, len(self.item_ids)))


class Hits(NamedTuple):
    """One variant's hits, by query and then rank. Every hit metric is a function of these alone."""

    query: Ints
    rank: Ints  # from 1
    target: Ints


class AllHits(NamedTuple):
    """Several variants' hits, by query, then variant and then rank, so that a query's work serves them all."""

    offsets: Ints  # of each query's hits
    row: Ints  # of the result that each adds to
    rank: Ints
    target: Ints


def merge_hits(hits: Sequence[Hits], chosen: Sequence[Mask], n_queries: int) -> AllHits:
    """The chosen hits of each variant, whose number is their row."""
    offsets = offsets_of(np.concatenate([own.query[mask] for own, mask in zip(hits, chosen, strict=True)]), n_queries)
    merged, free = np.empty((3, offsets[-1]), np.uint32), offsets.copy()
    for row, (own, mask) in enumerate(zip(hits, chosen, strict=True)):
        _place_hits(own, mask, row, free, merged)
    return AllHits(offsets, *merged)


@kernel()
def _place_hits(hits: Hits, chosen: Mask, row: int, free: Ints, merged: Ints) -> None:
    """`free` has each query's next place in `merged`."""
    queries, ranks, targets = hits
    for hit, query in enumerate(queries):
        if chosen[hit]:
            merged[0, free[query]], merged[1, free[query]], merged[2, free[query]] = row, ranks[hit], targets[hit]
            free[query] += 1


@kernel()
def _find_hits(lists: Ints, offsets: Ints, items: Ints, n_items: int) -> tuple[Ints, Ints, Ints]:
    found = np.empty((3, len(items)), np.int32)
    target_of = np.full(n_items, -1, np.int32)
    count = 0
    for query in range(len(lists)):
        first = offsets[query]
        if first == offsets[query + 1]:
            continue
        for target in range(first, offsets[query + 1]):
            target_of[items[target]] = target
        for place in range(lists.shape[1]):
            item = lists[query, place]
            # Entries left by earlier queries lie below `first`, so nothing needs clearing.
            if 0 <= item < n_items and target_of[item] >= first:
                found[0, count], found[1, count], found[2, count] = query, place + 1, target_of[item]
                target_of[item] = -1  # a repeated item counts at its first place only
                count += 1
    return found[0, :count].copy(), found[1, :count].copy(), found[2, :count].copy()
