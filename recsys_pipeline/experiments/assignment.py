"""Which arm a user is in. It is GrowthBook's version 2 hash, so a site can work it out with any of their SDKs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Floats, Ids, Ints
from recsys_pipeline.kernel import kernel

OUTSIDE = -1  # where the shares add up to less than 1, the other users are in no arm
BUCKETS = 10_000
FNV_START, FNV_PRIME, LOW_32_BITS = 0x811C9DC5, 0x01000193, 0xFFFFFFFF


def user_numbers(seed: str, user_ids: Ids) -> Floats:
    """From 0 to below 1.

    >>> user_numbers("seed", pa.array(["a"])).tolist()
    [0.0505]
    """
    ids = user_ids.cast(pa.large_string())
    _, offsets, text = ids.buffers()
    starts = np.frombuffer(offsets, np.int64)[ids.offset : ids.offset + len(ids) + 1]
    prefix = np.frombuffer(seed.encode(), np.uint8)
    return _buckets(prefix, np.frombuffer(bytes(text or b""), np.uint8), starts) / BUCKETS


def assign(seed: str, shares: Iterable[float], user_ids: Ids) -> Ints:
    """Each user's arm by its place, or `OUTSIDE`. Arms take consecutive ranges from 0, in the order written."""
    ends = np.cumsum(list(shares))
    arms = np.searchsorted(ends, user_numbers(seed, user_ids), side="right").astype(np.int32)
    return np.where(arms < len(ends), arms, OUTSIDE)


@kernel()
def _buckets(seed: Ints, text: Ints, starts: Ints) -> Ints:
    seeded, buckets = _hash_text(FNV_START, seed), np.empty(len(starts) - 1, np.int64)
    for user in range(len(buckets)):
        inner, outer, power = _hash_text(seeded, text[starts[user] : starts[user + 1]]), FNV_START, 1
        while 10 * power <= inner:
            power *= 10
        while power:  # the outer hash is that of the inner one's decimal digits
            outer, power = _step(outer, ord("0") + inner // power % 10), power // 10
        buckets[user] = outer % BUCKETS
    return buckets


@kernel()
def _hash_text(state: int, text: Ints) -> int:
    """FNV-1a over UTF-16 code units, as JavaScript has them, from UTF-8."""
    at = 0
    while at < len(text):
        first: Any = np.int64(text[at])
        more = 0 if first < 0x80 else 1 if first < 0xE0 else 2 if first < 0xF0 else 3
        point = first & (0x3F >> more) if more else first
        for byte in text[at + 1 : at + 1 + more]:
            point = point << 6 | (np.int64(byte) & 0x3F)
        if point > 0xFFFF:
            state, point = _step(state, 0xD800 + ((point - 0x10000) >> 10)), 0xDC00 + (point & 0x3FF)
        state, at = _step(state, point), at + 1 + more
    return state


@kernel()
def _step(state: int, unit: int) -> int:
    return (state ^ unit) * FNV_PRIME & LOW_32_BITS
