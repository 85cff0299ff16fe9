"""Tables of each item's nearest items, and scoring by their votes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.base import NO_OPINION
from recsys_pipeline.models.selection import select_best

Sparse = tuple[Ints, Ints, Floats]

BLOCK_CELLS = 8_000_000


class Neighbours(NamedTuple):
    items: Ints  # each item's nearest in order, with -1 after the last
    similarity: Floats


def parts(matrix: csr_array) -> Sparse:
    # Unsigned indices spare the kernels a test for negative ones.
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.int32, copy=False), indices, matrix.data.astype(np.float32, copy=False)


def nearest(by_item: csr_array, by_owner: csr_array, count: int) -> Neighbours:
    """The greatest entries of each row of their product, which is never held whole."""
    return Neighbours(*_nearest(parts(by_item), parts(by_owner), count))


def nearest_vectors(vectors: Floats, count: int) -> Neighbours:
    found = Neighbours(np.full((len(vectors), count), -1, np.int32), np.zeros((len(vectors), count), np.float32))
    allowed, step = np.ones(len(vectors), bool), max(1, BLOCK_CELLS // len(vectors))
    for start in range(0, len(vectors), step):
        for item, row in enumerate(vectors[start : start + step] @ vectors.T, start):
            size = select_best(row, allowed, 0.0, found.items[item])
            found.similarity[item, :size] = row[found.items[item, :size]]
    return found


def vote(liked: csr_array, neighbours: Neighbours, count: int) -> Floats:
    """Queries by items: what each query's items give to their first `count` neighbours."""
    return _vote(parts(liked), neighbours.items, neighbours.similarity, count)


@kernel()
def _nearest(by_item: Sparse, by_user: Sparse, count: int) -> tuple[Ints, Floats]:
    """Each item's most similar items in order, with -1 after the last."""
    n_items = len(by_item[0]) - 1
    neighbours, similarity = np.full((n_items, count), -1, np.int32), np.zeros((n_items, count), np.float32)
    row, allowed = np.zeros(n_items, np.float32), np.ones(n_items, np.bool_)
    for item in range(n_items):
        for entry in range(by_item[0][item], by_item[0][item + 1]):
            user, weight = by_item[1][entry], by_item[2][entry]
            start, end = by_user[0][user], by_user[0][user + 1]
            others, weights = by_user[1][start:end], by_user[2][start:end]
            for place in range(len(others)):
                row[others[place]] += weight * weights[place]
        for place in range(select_best(row, allowed, 0.0, neighbours[item])):
            similarity[item, place] = row[neighbours[item, place]]
        row[:] = 0
    return neighbours, similarity


@kernel()
def _vote(liked: Sparse, neighbours: Ints, similarity: Floats, count: int) -> Floats:
    scores = np.zeros((len(liked[0]) - 1, len(neighbours)), np.float32)
    for query in range(len(scores)):
        row = scores[query]
        for entry in range(liked[0][query], liked[0][query + 1]):
            item, weight = liked[1][entry], liked[2][entry]
            for place in range(min(count, neighbours.shape[1])):
                if neighbours[item, place] < 0:
                    break
                row[np.uint32(neighbours[item, place])] += weight * similarity[item, place]
        for item in range(len(row)):
            row[item] = row[item] if row[item] > 0 else NO_OPINION
    return scores


def plain_nearest(by_item: csr_array, by_owner: csr_array, count: int) -> Neighbours:
    product = (by_item @ by_owner).toarray()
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
    return np.where(scores > 0, scores, NO_OPINION)
