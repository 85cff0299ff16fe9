"""The best few of many scores, compiled. Of equal scores the lower item number wins."""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.kernel import kernel

CHUNK, WIDE_CHUNK = 32, 128
EMPTY = np.iinfo(np.int64).min  # below every sort key
BUCKETS, CROWDED = 1024, 48
MANY, LARGE_SHARE = 64, 1 / 100  # to keep so many, and such a share of the scores, buckets are quicker than a heap


@kernel()
def _sort_key(bits: int, item: int) -> int:
    """One integer that orders by a float32 score, given as its bits, and then by lower item."""
    ordered = np.int64(bits) if bits >= 0 else -np.int64(bits & 0x7FFFFFFF)
    return (ordered << 32) | (0x7FFFFFFF - item)  # type: ignore[return-value]


@kernel()
def _item(key: int) -> int:
    return 0x7FFFFFFF - (key & 0xFFFFFFFF)


@kernel()
def _score(key: int) -> np.float32:
    size = np.int32(abs(key >> 32)).view(np.float32)
    return size if key >= 0 else -size


@kernel()
def _sift_down(heap: Ints, size: int, place: int, key: int) -> None:
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = key


@kernel()
def _sort_by_insertion(keys: Ints) -> None:
    """Quick where no key is far from its place."""
    for place in range(1, len(keys)):
        key, hole = keys[place], place
        while hole and keys[hole - 1] > key:
            keys[hole] = keys[hole - 1]
            hole -= 1
        keys[hole] = key


@kernel()
def _select_by_buckets(scores: Floats, allowed: Mask, floor: np.float32, best: Ints) -> int:
    """Count the keys in equal ranges, and sort only the highest ranges. It has few branches to mispredict."""
    bits, keys, count = scores.view(np.int32), np.empty(len(scores) + 1, np.int64), np.uintp(0)
    for item in range(len(scores)):
        keys[count] = _sort_key(bits[item], item)
        count += np.uintp((scores[item] > floor) & allowed[item])
    if not count:
        return 0
    keys, highest, lowest, shift = keys[:count], keys[0] >> 32, keys[0] >> 32, 0
    for place in range(len(keys)):
        highest, lowest = max(highest, keys[place] >> 32), min(lowest, keys[place] >> 32)
    while (highest - lowest) >> shift >= BUCKETS:
        shift += 1
    sizes, found = np.zeros(BUCKETS, np.int32), min(len(best), len(keys))
    for key in keys:
        sizes[np.uintp((highest - (key >> 32)) >> shift)] += 1
    ends = np.cumsum(sizes)
    last = np.searchsorted(ends, found)
    ordered = np.empty(ends[last], np.int64)  # inverted, so that the best comes first
    for key in keys:
        bucket = (highest - (key >> 32)) >> shift
        if bucket <= last:
            ends[bucket] -= 1
            ordered[ends[bucket]] = ~key
    if sizes[: last + 1].max() > CROWDED:
        ordered.sort()
    else:
        _sort_by_insertion(ordered)
    for place in range(found):
        best[place] = _item(~ordered[place])
    return found


@kernel()
def select_best(scores: Floats, allowed: Mask, floor: float, best: Ints) -> int:
    """Fill `best` with the allowed items that score highest above `floor`, best first, and return how many."""
    bits, limit, size = scores.view(np.int32), len(best), 0
    if limit >= max(MANY, LARGE_SHARE * len(scores)):
        return _select_by_buckets(scores, allowed, np.float32(floor), best)
    heap = np.empty(limit, np.int64)
    bar = np.float32(floor)
    for start in range(0, len(scores), CHUNK):
        chunk = scores[start : start + CHUNK]
        above = 0
        for place in range(len(chunk)):  # vectorised, and rules out most chunks
            above += chunk[place] > bar
        if not above:
            continue
        for item in range(start, start + len(chunk)):
            if scores[item] > bar and allowed[item]:
                key = _sort_key(bits[item], item)
                if size == limit:
                    _sift_down(heap, size, 0, key)
                else:
                    heap[size] = key
                    size += 1
                    if size < limit:
                        continue
                    for place in range(size // 2 - 1, -1, -1):
                        _sift_down(heap, size, place, heap[place])
                bar = scores[_item(heap[0])]
    heap[:size].sort()
    for place in range(size):
        best[place] = _item(heap[size - 1 - place])
    return size


@kernel()
def select_best_among(scores: Floats, items: Ints, best: Ints) -> int:
    """As `select_best` with a floor of 0, looking at these few distinct items alone."""
    bits, heap = scores.view(np.int32), np.zeros(min(len(best), len(items)), np.int64)
    for item in items:
        if scores[item] > 0 and _sort_key(bits[item], item) > heap[0]:
            _sift_down(heap, len(heap), 0, _sort_key(bits[item], item))
    heap.sort()
    size = np.count_nonzero(heap)
    for place in range(size):
        best[place] = _item(heap[len(heap) - 1 - place])
    return size  # type: ignore[return-value]


@kernel()
def keep_best(scores: Floats, items: Ints, offsets: Ints, heaps: Ints, bars: Floats) -> None:
    """Offer each row's scores of some further, higher items to its heap. `bars` has the score to beat."""
    bits = scores.view(np.int32)
    for row in range(len(scores)):
        heap, own, bar = heaps[offsets[row] : offsets[row + 1]], scores[row], bars[row]
        for start in range(0, len(items), WIDE_CHUNK):
            first, last, above = np.uintp(start), np.uintp(min(start + WIDE_CHUNK, len(items))), np.int32(0)
            for place in range(first, last):
                above |= np.int32(own[place] > bar)
            if not above:
                continue
            for place in range(first, last):
                if own[place] > bar:
                    _sift_down(heap, len(heap), 0, _sort_key(bits[row, place], items[place]))
                    if heap[0] != EMPTY:
                        bar = _score(heap[0])
        bars[row] = bar


@kernel()
def kept_best(heaps: Ints) -> tuple[Floats, Ints]:
    """The scores and the items in the heaps of `keep_best`. Only NaN scores leave a place empty."""
    scores, items = np.empty(len(heaps), np.float32), np.empty(len(heaps), np.int32)
    for place, key in enumerate(heaps):
        scores[place], items[place] = (np.float32(np.nan), 0) if key == EMPTY else (_score(key), _item(key))
    return scores, items


@kernel(inline="always")
def score_below(scores: Floats, place: int) -> float:
    """A score for that place which only keeps the order, for whoever sorts by score."""
    last = scores[place - 1] if place else 0.0
    return last - max(1.0, abs(last) / 1024)


@kernel()
def fill_lists(
    scores: Floats,
    precise: Floats | None,
    stored: tuple[Ints, Ints] | None,
    cold: Mask,
    excluded: tuple[Ints, Ints],
    candidates: tuple[Ints, Ints],
    fallback: Ints,
    lists: tuple[Ints, Floats, Ints],
) -> None:
    """Write each query's items, their scores, and how many of them the model chose.

    `scores` and the offsets of `candidates` may have one row for all queries. No candidate rows means any item.
    `precise` holds the scores before they were rounded to float32, if they were. With `stored`, the offsets and the
    sorted items of a sparse array, the one row of `scores` holds that array's values.
    """
    items, values, chosen = lists
    candidate_rows = len(candidates[0]) - 1
    allowed = np.full(len(fallback), candidate_rows == 0)
    for query in range(len(items)):
        row = min(query, candidate_rows - 1)
        pool = candidates[1][candidates[0][row] : candidates[0][row + 1]] if candidate_rows else candidates[1]
        seen = excluded[1][excluded[0][query] : excluded[0][query + 1]]
        allowed[pool] = True
        allowed[seen] = False
        best, row = items[query], min(query, len(scores) - 1)
        start, end, is_open = 0, scores.shape[1], allowed
        if stored is not None:
            start, end = stored[0][query], stored[0][query + 1]
            is_open = allowed[stored[1][start:end]]
        row_scores = scores[row][start:end]
        length = 0 if cold[query] else select_best(row_scores, is_open, -np.inf, best)
        if precise is not None:  # noqa: SIM102  (numba drops the branch only if this test stands alone)
            if length:
                rivals = np.flatnonzero(is_open & (row_scores >= row_scores[best[length - 1]]))
                best[:length] = rivals[np.argsort(-precise[row][start:end][rivals], kind="mergesort")[:length]]
        chosen[query] = length
        for place in range(length):
            values[query, place] = row_scores[best[place]]
            if stored is not None:
                best[place] = stored[1][start + best[place]]
            allowed[best[place]] = False
        for item in fallback:
            if length == len(best):
                break
            if allowed[item]:
                best[length], values[query, length] = item, score_below(values[query], length)
                length += 1
        if candidate_rows:
            allowed[pool] = False
        else:
            allowed[seen] = True
            allowed[best[:length]] = True


def plain_select_best(scores: Floats, allowed: Mask, floor: float, count: int) -> list[int]:
    return [int(item) for item in np.argsort(-scores, kind="stable") if allowed[item] and scores[item] > floor][:count]


def plain_fill_list(scores: Floats, allowed: Mask, fallback: Ints, depth: int) -> tuple[list[int], int]:
    """As `fill_lists`, for one query: its items, and how many of them the model chose."""
    chosen = plain_select_best(scores, allowed, -np.inf, depth)
    filling = [int(item) for item in fallback if allowed[item] and item not in chosen]
    return (chosen + filling)[:depth], len(chosen)
