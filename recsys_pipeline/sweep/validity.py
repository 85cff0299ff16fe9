"""The check that stored lists are valid."""

from collections import Counter

import numpy as np

from recsys_pipeline.arrays import Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.splits.queries import Queries

FAULTS = (
    "items are outside the catalogue",
    "items are repeated in a list",
    "items were seen before",
    "ranks follow a gap",
    "items are ineligible, or not among a dense test's candidates",
)


def list_faults(lists: Ints, queries: Queries) -> Counter[str]:
    """How often each of `FAULTS` occurs in a variant's lists."""
    nothing = np.zeros(len(queries) + 1, np.int32)
    seen = (nothing, nothing) if queries.train.split.allows_repeats else (queries.seen.indptr, queries.seen.indices)
    counts = list(count_faults(lists, seen[0], seen[1], queries.train.n_items))
    if (candidates := queries.candidates) is not None:
        query, place = np.nonzero((lists >= 0) & (lists < queries.train.n_items))
        allowed = candidates[np.minimum(query, candidates.shape[0] - 1), lists[query, place]] if len(query) else []
        counts.append(len(query) - int(np.count_nonzero(allowed)))
    return +Counter(dict(zip(FAULTS, map(int, counts), strict=False)))


@kernel()
def count_faults(lists: Ints, seen_offsets: Ints, seen_items: Ints, n_items: int) -> tuple[int, int, int, int]:
    """The first four of `FAULTS`."""
    outside = repeated = seen = gaps = 0
    seen_by, listed_for = np.full(n_items, -1), np.full(n_items, -1)
    for query in range(len(lists)):
        for entry in range(seen_offsets[query], seen_offsets[query + 1]):
            seen_by[seen_items[entry]] = query
        for place in range(lists.shape[1]):
            item = lists[query, place]
            if item >= n_items:
                outside += 1
            elif item >= 0:
                gaps += place > 0 and lists[query, place - 1] < 0
                repeated += listed_for[item] == query
                seen += seen_by[item] == query
                listed_for[item] = query
    return outside, repeated, seen, gaps


def plain_count_faults(lists: Ints, seen_offsets: Ints, seen_items: Ints, n_items: int) -> tuple[int, int, int, int]:
    is_item = (lists >= 0) & (lists < n_items)
    repeated = seen = 0
    for query, row in enumerate(lists):
        items = row[is_item[query]]
        repeated += len(items) - len(set(items))
        seen += np.isin(items, seen_items[seen_offsets[query] : seen_offsets[query + 1]]).sum()
    return (lists >= n_items).sum(), repeated, seen, (is_item[:, 1:] & (lists[:, :-1] < 0)).sum()
