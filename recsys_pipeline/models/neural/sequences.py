"""Events in order: sequences as padded rows, and the slice at the end of training."""

from collections.abc import Iterator

import numpy as np

from recsys_pipeline.arrays import Ints, Mask
from recsys_pipeline.splits.training import Histories


def last_events(starts: Ints, ends: Ints, length: int) -> Ints:
    """For each range of events, the numbers of its last `length`, in order and with -1 after them."""
    first = np.maximum(starts, ends - length)
    rows = first[:, None] + np.arange(max(1, (ends - first).max(initial=1)))
    return np.where(rows < ends[:, None], rows, -1)


def items_at(items: Ints, rows: Ints) -> Ints:
    return np.append(items, -1)[rows] if len(items) < rows.size else np.where(rows >= 0, items[rows], -1)


def last_items(events: Histories, length: int) -> Ints:
    return items_at(events.column("item"), last_events(events.offsets[:-1], events.offsets[1:], length))


def window_batches(events: Histories, length: int, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Every event that has a successor, once, in windows of one owner. A batch holds about `size` of them.

    Windows are cut at new places each time, and those of a batch are about equally long, so little is padding.
    """
    place = np.arange(len(events.owner)) - events.offsets[events.owner]
    lengths = np.diff(events.offsets)
    shift = np.where(lengths > length + 1, rng.integers(0, length, len(lengths)), 0)[events.owner]
    starts = np.flatnonzero((place == 0) | ((place + shift) % length == 0))
    ends = np.minimum(np.append(starts[1:], len(place)), events.offsets[events.owner[starts] + 1] - 1)
    starts, ends = starts[ends > starts], ends[ends > starts]
    order = np.lexsort((rng.random(len(starts)), ends - starts))
    batches = np.split(order, np.flatnonzero(np.diff(np.cumsum((ends - starts)[order]) // size)) + 1)
    for number in rng.permutation(len(batches)) if len(order) else ():
        yield last_events(starts[batches[number]], ends[batches[number]], length)


def validation_slice(times: Ints, share: float, seed: int) -> Mask:
    """The latest `share` of the rows. Equal times, as in a log without any, are cut in a seeded order."""
    order = np.lexsort((np.random.default_rng(seed).random(len(times)), times))
    held = np.zeros(len(times), bool)
    held[order[len(times) - int(share * len(times)) :]] = True
    return held
