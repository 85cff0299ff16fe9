"""How unlike each other the items of a list are, by their categories."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.metrics.measured import Measured


def category_matrix(categories: pa.Array | pa.ChunkedArray) -> csr_array:
    """Items by categories, from a column of lists."""
    names = pc.dictionary_encode(pa.chunked_array(pc.list_flatten(categories)).combine_chunks())
    rows = np.repeat(np.arange(len(categories)), pc.list_value_length(categories).fill_null(0))
    entries = (np.ones(len(rows), np.float32), (rows, names.indices.to_numpy()))
    return csr_array(entries, shape=(len(categories), len(names.dictionary)))


def diversity(lists: Ints, categories: csr_array, ks: Sequence[int]) -> dict[int, Measured]:
    """By k. A list of several items counts only if two of them have categories."""
    offsets, names = categories.indptr.astype(np.int64), categories.indices.astype(np.int64)
    sums, counts = _distances(lists, np.asarray(ks, np.int64), offsets, names, categories.shape[1])
    return {k: Measured(total / n, int(n)) for k, total, n in zip(ks, sums, counts, strict=True) if n}


@kernel()
def _distances(lists: Ints, ks: Ints, offsets: Ints, names: Ints, n_names: int) -> tuple[Floats, Ints]:
    sums, counts = np.zeros(len(ks)), np.zeros(len(ks), np.int64)
    held_by, earlier = np.full(n_names, -1), np.empty(ks[-1], np.int64)
    for query in range(len(lists)):
        place, length, described, total = 0, 0, 0, 0.0
        for at in range(len(ks)):
            while place < min(ks[at], lists.shape[1]):
                item = lists[query, place]
                place += 1
                length += item >= 0
                if not 0 <= item < len(offsets) - 1 or offsets[item] == offsets[item + 1]:
                    continue
                for entry in range(offsets[item], offsets[item + 1]):
                    held_by[names[entry]] = item
                for other in earlier[:described]:
                    shared = 0
                    for entry in range(offsets[other], offsets[other + 1]):
                        shared += held_by[names[entry]] == item
                    sizes = offsets[item + 1] - offsets[item] + offsets[other + 1] - offsets[other]
                    total += 1 - shared / (sizes - shared)
                earlier[described] = item
                described += 1
            if described > 1:
                sums[at] += total / (described * (described - 1) / 2)
            counts[at] += described > 1 or length == 1
    return sums, counts
