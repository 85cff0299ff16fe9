"""Tables of each item's nearest items, and scoring by their votes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.kernels.selection import select_best, select_best_among
from recsys_pipeline.models.kernels.sparse_scores import Sparse, is_large, parts

BLOCK_CELLS = 8_000_000
SCAN_SHARE = 1 / 32  # a row with fewer terms than this share of its length is not scanned whole


class Neighbours(NamedTuple):
    items: Ints  # each item's nearest in order, with -1 after the last
    similarity: Floats

    def matrix(self, n_columns: int) -> csr_array:
        found = self.items >= 0
        offsets = np.concatenate([[0], np.cumsum(np.count_nonzero(found, axis=1))])
        return csr_array((self.similarity[found], self.items[found], offsets), shape=(len(found), n_columns))


def nearest(left: csr_array, right: csr_array, count: int) -> Neighbours:
    """The greatest entries of each row of their product, which is never held whole."""
    return Neighbours(*_nearest(parts(left), parts(right), right.shape[1], count))


def nearest_vectors(vectors: Floats, count: int) -> Neighbours:
    found = Neighbours(np.full((len(vectors), count), -1, np.int32), np.zeros((len(vectors), count), np.float32))
    allowed, step = np.ones(len(vectors), bool), max(1, BLOCK_CELLS // len(vectors))
    for start in range(0, len(vectors), step):
        for item, row in enumerate(vectors[start : start + step] @ vectors.T, start):
            size = select_best(row, allowed, 0.0, found.items[item])
            found.similarity[item, :size] = row[found.items[item, :size]]
    return found


def vote(liked: csr_array, neighbours: Neighbours, count: int, n_items: int) -> Floats | csr_array:
    """Queries by items: what each query's items give to their first `count` neighbours.

    The columns of `liked` are the rows of `neighbours`.
    """
    if not is_large(n_items):
        return _vote(parts(liked), neighbours.items, neighbours.similarity, count, n_items)
    voters, columns = np.unique(liked.indices, return_inverse=True)
    ballots = Neighbours(neighbours.items[voters, :count], neighbours.similarity[voters, :count])
    weights = csr_array((liked.data.astype(np.float32), columns, liked.indptr), shape=(liked.shape[0], len(voters)))
    return weights @ ballots.matrix(n_items)


@kernel()
def _nearest(left: Sparse, right: Sparse, n_columns: int, count: int) -> tuple[Ints, Floats]:
    n_rows = len(left[0]) - 1
    neighbours, similarity = np.full((n_rows, count), -1, np.int32), np.zeros((n_rows, count), np.float32)
    sums, untouched = np.zeros(n_columns, np.float32), np.ones(n_columns, np.bool_)
    touched = np.empty(n_columns, np.int32)
    for row in range(n_rows):
        terms = n_touched = 0
        for entry in range(left[0][row], left[0][row + 1]):
            middle, weight = left[1][entry], left[2][entry]
            start, end = right[0][middle], right[0][middle + 1]
            columns, weights = right[1][start:end], right[2][start:end]
            for place in range(len(columns)):
                sums[columns[place]] += weight * weights[place]
            terms += len(columns)
        is_scanned = terms > SCAN_SHARE * n_columns
        if is_scanned:
            found = select_best(sums, untouched, 0.0, neighbours[row])
        else:
            for middle in left[1][left[0][row] : left[0][row + 1]]:
                for column in right[1][right[0][middle] : right[0][middle + 1]]:
                    if untouched[column]:
                        touched[n_touched], untouched[column] = column, False
                        n_touched += 1
            found = select_best_among(sums, touched[:n_touched], neighbours[row])
        for place in range(found):
            similarity[row, place] = sums[neighbours[row, place]]
        if is_scanned:
            sums[:] = 0
        for column in touched[:n_touched]:
            sums[column], untouched[column] = 0, True
    return neighbours, similarity


@kernel()
def _vote(liked: Sparse, neighbours: Ints, similarity: Floats, count: int, n_items: int) -> Floats:
    scores = np.zeros((len(liked[0]) - 1, n_items), np.float32)
    for query in range(len(scores)):
        row = scores[query]
        for entry in range(liked[0][query], liked[0][query + 1]):
            item, weight = liked[1][entry], liked[2][entry]
            for place in range(min(count, neighbours.shape[1])):
                if neighbours[item, place] < 0:
                    break
                row[np.uint32(neighbours[item, place])] += weight * similarity[item, place]
        for item in range(len(row)):
            row[item] = row[item] if row[item] > 0 else -np.inf
    return scores


def plain_nearest(left: csr_array, right: csr_array, count: int) -> Neighbours:
    product = (left @ right).toarray()
    items = np.argsort(-product, axis=1, kind="stable")[:, :count]
    similarity = np.take_along_axis(product, items, axis=1)
    return Neighbours(np.where(similarity > 0, items, -1), similarity.clip(0))


def plain_vote(liked: csr_array, neighbours: Neighbours, count: int) -> Floats:
    weights = np.zeros((len(neighbours.items), liked.shape[1]))
    for item, (others, similarity) in enumerate(
        zip(neighbours.items[:, :count], neighbours.similarity[:, :count], strict=True)
    ):
        np.add.at(weights[item], others[others >= 0], similarity[others >= 0])
    scores = liked @ weights
    return np.where(scores > 0, scores, -np.inf)
