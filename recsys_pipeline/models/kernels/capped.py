"""Lists under a cap for each category and with places for new items, compiled.

A ranking is each query's items and their scores, best first. -1 is an empty place, and -inf the fallback's score.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.kernels.selection import WIDE_CHUNK, score_below

Ranking: TypeAlias = tuple[Ints, Floats]
Rows: TypeAlias = tuple[Ints, Ints]  # the offsets and the sorted items of a sparse array


class Caps(NamedTuple):
    category: Ints  # of each item
    most: Ints  # items of each category


@kernel()
def _holds(rows: Rows, row: int, item: int) -> bool:
    items = rows[1][rows[0][row] : rows[0][row + 1]]
    at = np.searchsorted(items, item)
    return bool(at < len(items) and items[at] == item)


@kernel()
def _is_open(item: int, query: int, excluded: Rows, candidates: Rows) -> bool:
    """`candidates` may have one row for all queries. No row means any item."""
    last_row = len(candidates[0]) - 2
    return (last_row < 0 or _holds(candidates, min(query, last_row), item)) and not _holds(excluded, query, item)


@kernel()
def _last_of(category: int, listed: Ints, length: int, caps: Caps) -> int:
    place = length - 1
    while caps.category[listed[place]] != category:
        place -= 1
    return place


@kernel()
def offer(
    scores: Floats,
    items: Ints,
    offsets: Ints,
    silent: Mask,
    excluded: Rows,
    candidates: Rows,
    caps: Caps,
    ranking: Ranking,
) -> None:
    """Offer further, higher items to each query's ranking, which keeps the best that the caps allow.

    `scores` has a column for each of `items`, and a row for each query or one for all. With `offsets`, its one row and
    `items` are those of a sparse array. An item takes the place of the weakest of its category if that is full, and
    else of the weakest of all. One pass then gives what skipping down the whole sorted row would.
    """
    held, weakest = np.zeros(len(caps.most), np.int32), np.full(len(caps.most), -np.inf, scores.dtype)
    for query in range(len(silent)):
        if silent[query]:
            continue
        row, own = scores[min(query, len(scores) - 1)], items
        if len(offsets):
            row, own = row[offsets[query] : offsets[query + 1]], items[offsets[query] : offsets[query + 1]]
        best, values = ranking[0][query], ranking[1][query]
        bar, length = values[-1], -1
        for start in range(0, len(row), WIDE_CHUNK):
            first, last, above = np.uintp(start), np.uintp(min(start + WIDE_CHUNK, len(row))), np.int32(0)
            for place in range(first, last):  # vectorised, and rules out most chunks
                above |= np.int32(row[place] > bar)
            if not above:
                continue
            if length < 0:
                length = _count(best, values, caps, held, weakest)
            for place in range(first, last):
                score = row[place]
                if (
                    score > bar
                    and score > weakest[caps.category[own[place]]]
                    and _is_open(own[place], query, excluded, candidates)
                ):
                    length = _insert(own[place], score, best, values, length, caps, held, weakest)
                    bar = values[-1]
        for place in range(length):
            held[caps.category[best[place]]], weakest[caps.category[best[place]]] = 0, -np.inf


@kernel(inline="always")
def _count(best: Ints, values: Floats, caps: Caps, held: Ints, weakest: Floats) -> int:
    """The ranking's length. `held` gets its items of each category, and `weakest` the lowest score of each full one."""
    length = 0
    while length < len(best) and best[length] >= 0:
        category = caps.category[best[length]]
        held[category] += 1
        if held[category] == caps.most[category]:
            weakest[category] = values[length]
        length += 1
    return length


@kernel(inline="always")
def _insert(
    item: int, score: float, best: Ints, values: Floats, length: int, caps: Caps, held: Ints, weakest: Floats
) -> int:
    category, place = caps.category[item], length
    if held[category] == caps.most[category]:
        place = _last_of(category, best, length, caps)
    else:
        if length == len(best):
            place -= 1
            held[caps.category[best[place]]] -= 1
            weakest[caps.category[best[place]]] = -np.inf
        else:
            length += 1
        held[category] += 1
    while place > 0 and values[place - 1] < score:
        best[place], values[place] = best[place - 1], values[place - 1]
        place -= 1
    best[place], values[place] = item, score
    if held[category] == caps.most[category]:
        weakest[category] = values[_last_of(category, best, length, caps)]
    return length


@kernel()
def fill_up(rankings: Ints, fallback: Ints, excluded: Rows, candidates: Rows, caps: Caps) -> None:
    """Fill each ranking's empty places from `fallback`, as far as the caps allow."""
    held = np.zeros(len(caps.most), np.int32)
    for query in range(len(rankings)):
        best = rankings[query]
        if best[-1] >= 0:
            continue
        chosen = length = np.count_nonzero(best >= 0)
        for place in range(length):
            held[caps.category[best[place]]] += 1
        for item in fallback:
            category = caps.category[item]
            fits = held[category] < caps.most[category]
            if fits and _is_open(item, query, excluded, candidates) and item not in best[:chosen]:
                best[length] = item
                held[category] += 1
                length += 1
                if length == len(best):
                    break
        for place in range(length):
            held[caps.category[best[place]]] = 0


@kernel()
def arrange(main: Ranking, new: Ranking, reserved: int, rest: Ranking, caps: Caps, lists: Ranking) -> None:
    """Each list from three rankings: all items and the new ones under the caps, and all items without them.

    The last `reserved` places of the top go to new items. A higher place passes over an item that would leave too few
    of those, by being one or by filling their category. `rest` continues a full top.
    """
    top, room, spare = main[0].shape[1], caps.most.copy(), np.zeros(len(caps.most), np.int32)
    new_for, listed_for = np.full(len(caps.category), -1, np.int32), np.full(len(caps.category), -1, np.int32)
    for query in range(len(main[0])):
        items, values, length, placeable = lists[0][query], lists[1][query], 0, 0
        for item in new[0][query]:
            if item >= 0:
                new_for[item] = query
                spare[caps.category[item]] += 1
                placeable += 1
        needed = min(reserved, placeable)
        for place, item in enumerate(main[0][query]):
            if item < 0 or length == top - reserved:
                break
            category, is_new = caps.category[item], int(new_for[item] == query)
            lost = min(room[category], spare[category]) - min(room[category] - 1, spare[category] - is_new)
            if placeable - lost >= needed:
                items[length], values[length], listed_for[item] = item, main[1][query, place], query
                room[category] -= 1
                spare[category] -= is_new
                placeable, length = placeable - lost, length + 1
        for place, item in enumerate(new[0][query]):
            if item >= 0 and needed and listed_for[item] != query and room[caps.category[item]]:
                items[length], values[length], listed_for[item] = item, new[1][query, place], query
                room[caps.category[item]] -= 1
                needed, length = needed - 1, length + 1
        for item in items[:length]:
            room[caps.category[item]] += 1
        for item in new[0][query]:
            spare[caps.category[item]] = 0
        for place, item in enumerate(rest[0][query]):
            if item >= 0 and top <= length < len(items) and listed_for[item] != query:
                items[length], values[length] = item, rest[1][query, place]
                length += 1


@kernel()
def keep_descending(items: Ints, scores: Floats) -> None:
    """Lower each score that would move its item up, for whoever sorts by score, and give the fallback's theirs."""
    for query in range(len(items)):
        for place in range(items.shape[1]):
            if items[query, place] < 0:
                scores[query, place] = 0
            elif scores[query, place] == -np.inf or (place and scores[query, place] > scores[query, place - 1]):
                scores[query, place] = score_below(scores[query], place)
