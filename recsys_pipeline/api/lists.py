"""A table of recommendations as each variant's lists."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from recsys_pipeline.api.frames import code_ids, refuse_false_items, union
from recsys_pipeline.arrays import Floats, Ids, Ints, offsets_of, positions
from recsys_pipeline.errors import UserError
from recsys_pipeline.kernel import kernel
from recsys_pipeline.logs.padding import without_padding
from recsys_pipeline.metrics.engine import in_threads

ONLY_VARIANT = "model"


class GivenLists:
    def __init__(self, table: pa.Table, label: str, name: str | None = None) -> None:
        if not {"rank", "score"} & set(table.column_names):
            refuse_false_items(label, code_ids(table["item_id"]).ids)  # a whole list in a cell needs no rank
            raise UserError(f"{label}: there is no column 'rank' or 'score'. Add one.")
        table, padding = without_padding(table)
        self.label, self.warnings = label, {f"{label}: {padding}"} if padding else set[str]()
        named = name is None and "variant" in table.column_names
        self.query, self.item, *variant = in_threads(
            code_ids, table.select(["query_id", "item_id"] + ["variant"] * named)
        )
        refuse_false_items(label, self.item.ids)
        self._ranked = "rank" in table.column_names
        self._order = table["rank" if self._ranked else "score"].to_numpy()
        if self._ranked:
            self._check_ranks()
        self._rows: dict[str, slice | Ints] = {name or ONLY_VARIANT: slice(None)}
        if variant:
            names = union(variant[0].ids)
            rows = _rows_by_group(variant[0].among(positions(variant[0].ids, names)).take(), len(names))
            self._rows = dict(zip(names.to_pylist(), rows, strict=True))
        self.variants = list(self._rows)

    def number(self, query_ids: Ids, item_ids: Ids, depth: int) -> None:
        """Say how queries and items are numbered, and below which rank no metric reads."""
        self._query = self.query.among(positions(self.query.ids, query_ids))
        self._item = self.item.among(positions(self.item.ids, item_ids))
        self._item_ids, self._n_queries, self._depth = item_ids, len(query_ids), depth

    def read(self, variant: str) -> Ints:
        rows = self._rows[variant]
        query, item, order = self._query.take(rows), self._item.take(rows), self._order[rows]
        lists, tied = None, False
        if self._ranked:
            first = int(order.min(initial=1))  # each variant's program may count in its own way
            if first == 0:
                self.warnings.add(f"The ranks of '{variant}' start at 0, which is taken as the first place.")
            lists, tied = self._fill(query, item, order, first)
        if lists is None or tied:
            if tied:
                self.warnings.add("Some items share a rank, so their ids order them. Is a `variant` column missing?")
            query, item, rank = self._sorted(query, item, order if self._ranked else -order.astype(float))
            lists, _ = self._fill(query, item, rank, 1)
        if _blank_repeats(lists, len(self._item_ids)):
            self.warnings.add("Some lists repeat an item. It counts at its first place, and the others are misses.")
        return lists

    def _fill(self, query: Ints, item: Ints, rank: Ints | Floats, first: int) -> tuple[Ints, bool]:
        depth = int(min(self._depth, rank.max(initial=1) - first + 1))
        lists = np.full((self._n_queries, depth), -1, np.int32)
        return lists, _place(query, item, np.ascontiguousarray(rank), first, lists)

    def _sorted(self, query: Ints, item: Ints, key: Ints | Floats) -> tuple[Ints, Ints, Ints]:
        """Ranks by the key and then the item's id. A row that is given twice counts once."""
        same_query = query[1:] == query[:-1]
        in_order = (key[1:] > key[:-1])[same_query].all() and np.bincount(query[1:][~same_query], minlength=1).max() < 2
        if not len(query) or not in_order or (query[1:][~same_query] == query[0]).any():
            by_text = positions(self._item_ids, self._item_ids.sort())
            order = np.lexsort((by_text[item], key, query))
            query, item, key = query[order], item[order], key[order]
            new = np.ones(len(query), bool)
            new[1:] = (query[1:] != query[:-1]) | (item[1:] != item[:-1]) | (key[1:] != key[:-1])
            query, item = query[new], item[new]
        starts = np.flatnonzero(np.diff(query, prepend=-1))
        return query, item, np.arange(len(query)) - np.repeat(starts, np.diff(starts, append=len(query))) + 1

    def _check_ranks(self) -> None:
        ranks = self._order
        lowest = ranks.min(initial=1)
        if lowest < 0 or (ranks.dtype.kind == "f" and not (np.isfinite(ranks) & (ranks == np.floor(ranks))).all()):
            raise UserError(
                f"{self.label}: ranks must be whole numbers from 1. If these are scores, name them `score`."
            )


def _rows_by_group(group: Ints, n_groups: int) -> Sequence[slice | Ints]:
    starts = np.flatnonzero(group[1:] != group[:-1]) + 1
    if len(starts) + 1 == n_groups:  # each variant's rows stand together, as they usually do
        bounds = [0, *starts, len(group)]
        return [slice(bounds[at], bounds[at + 1]) for at in np.argsort(group[bounds[:-1]])]
    order = np.argsort(group.astype(np.min_scalar_type(n_groups)), kind="stable")
    return np.split(order, offsets_of(group, n_groups)[1:-1])[:n_groups]


def _place_reference(query: Ints, item: Ints, rank: Ints, first: int, lists: Ints) -> bool:
    """What `_place` does, in plain Python."""
    asked: dict[tuple[int, int], set[int]] = {}
    for row, listed, place in zip(query, item, rank - first, strict=True):
        if place < lists.shape[1]:
            lists[row, place] = listed
            asked.setdefault((row, place), set()).add(listed)
    return any(len(rivals) > 1 for rivals in asked.values())


@kernel()
def _place(query: Ints, item: Ints, rank: Ints, first: int, lists: Ints) -> bool:
    """Put each item at its place in `lists`, and say whether two asked for one place."""
    tied = False
    for row in range(len(query)):
        if rank[row] - first < lists.shape[1]:
            place = int(rank[row] - first)
            tied |= lists[query[row], place] >= 0 and lists[query[row], place] != item[row]
            lists[query[row], place] = item[row]
    return tied


def _blank_repeats_reference(lists: Ints) -> int:
    """What `_blank_repeats` does, in plain Python."""
    repeats = [
        (query, place)
        for query, items in enumerate(lists.tolist())
        for place, item in enumerate(items)
        if item >= 0 and item in items[:place]
    ]
    for query, place in repeats:
        lists[query, place] = -1
    return len(repeats)


@kernel()
def _blank_repeats(lists: Ints, n_items: int) -> int:
    """Empty the later places of an item that a list repeats, and count them."""
    listed_for = np.full(n_items, -1, np.int32)
    repeats = 0
    for query in range(len(lists)):
        for place in range(lists.shape[1]):
            item = lists[query, place]
            if item >= 0:
                if listed_for[item] == query:
                    lists[query, place] = -1
                    repeats += 1
                listed_for[item] = query
    return repeats
