"""Array types, and the helpers that every layer shares for ids."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Hashes: TypeAlias = NDArray[np.uint64]
Ids: TypeAlias = pa.Array  # text


def positions(ids: Ids | pa.ChunkedArray, among: Ids) -> Ints:
    """Where each id stands in `among`, or -1."""
    if isinstance(ids, pa.ChunkedArray):
        ids = ids.combine_chunks()
    if pa.types.is_dictionary(ids.type):
        return positions(ids.dictionary, among)[ids.indices.to_numpy()]
    return pc.index_in(ids, value_set=among).fill_null(-1).to_numpy()


def offsets_of(rows: Ints, n_rows: int) -> Ints:
    """Row r of an array sorted by `rows` is the slice `offsets[r]:offsets[r + 1]`."""
    return np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=n_rows))])


def hash_ids(ids: Ids) -> Hashes:
    """A hash of each id's text that is the same on every machine and in every run."""
    from pandas.util import hash_array

    return hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)


def mix(hashes: Hashes, other: Hashes | int) -> Hashes:
    """Combine two hashes into one that is independent of both (SplitMix64's finaliser)."""
    mixed = hashes * np.uint64(0x9E3779B97F4A7C15) + np.asarray(other, np.uint64)
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> 31)
