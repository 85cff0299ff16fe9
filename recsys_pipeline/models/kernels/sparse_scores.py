"""Scores of families that have an opinion on few items. For a large catalogue they stay sparse."""

from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel

Sparse: TypeAlias = tuple[Ints, Ints, Floats]

DENSE_ITEMS = 20_000  # up to here a dense row is quicker. Both ways give the same lists


def parts(matrix: csr_array) -> Sparse:
    # Unsigned indices spare the kernels a test for negative ones.
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int32, copy=False), indices, matrix.data.astype(np.float32, copy=False)


def is_large(n_items: int) -> bool:
    return n_items > DENSE_ITEMS


def scaled_rows(matrix: csr_array, scales: Floats) -> csr_array:
    values = matrix.data * np.repeat(scales, np.diff(matrix.indptr))
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def scaled_columns(matrix: csr_array, scales: Floats) -> csr_array:
    values = matrix.data * scales[matrix.indices]
    return csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def as_scores(matrix: csr_array) -> Floats | csr_array:
    """Scores with no opinion where nothing is stored."""
    matrix = matrix.astype(np.float32, copy=False)
    if is_large(matrix.shape[1]):
        return matrix
    scores = np.full(matrix.shape, -np.inf, np.float32)
    scores[np.repeat(np.arange(len(scores)), np.diff(matrix.indptr)), matrix.indices] = matrix.data
    return scores


def weighted_sum(weights: csr_array, rows: csr_array) -> Floats | csr_array:
    """Their product as scores, with no opinion where it is 0."""
    if is_large(rows.shape[1]):
        return _single(weights) @ _single(rows)
    return _weighted_sum(parts(weights), parts(rows), rows.shape[1])


def _single(matrix: csr_array) -> csr_array:
    """As float32. `astype` would also sort each row, and sums in another order round differently."""
    return csr_array((parts(matrix)[2], matrix.indices, matrix.indptr), shape=matrix.shape)


@kernel()
def times_dense(weights: Sparse, rows: Floats) -> Floats:
    """As `weights @ rows`, for which SciPy uses no wide registers."""
    offsets, columns, values = weights
    product = np.zeros((len(offsets) - 1, rows.shape[1]), np.float32)
    for row in range(len(product)):
        for entry in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
            column, value = columns[entry], values[entry]
            for place in range(rows.shape[1]):
                product[row, place] += value * rows[column, place]
    return product


def plain_weighted_sum(weights: csr_array, rows: csr_array) -> Floats:
    product = (weights @ rows).toarray()
    return np.where(product == 0, -np.inf, product)


@kernel()
def _weighted_sum(weights: Sparse, rows: Sparse, n_items: int) -> Floats:
    scores = np.zeros((len(weights[0]) - 1, n_items), np.float32)
    for query in range(len(scores)):
        sums = scores[query]
        for entry in range(weights[0][query], weights[0][query + 1]):
            row, weight = weights[1][entry], weights[2][entry]
            items, values = rows[1][rows[0][row] : rows[0][row + 1]], rows[2][rows[0][row] : rows[0][row + 1]]
            for place in range(len(items)):
                sums[items[place]] += weight * values[place]
        for item in range(n_items):
            sums[item] = sums[item] if sums[item] != 0 else -np.inf
    return scores
