"""Item neighbours by co-occurrence. Weightings mean what they do in the implicit library."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
from numba import njit
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.base import NO_OPINION, Config, Recommender, Size
from recsys_pipeline.models.selection import select_best
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

SHARED_NEIGHBOURS = 400  # found once, to serve every smaller count

Sparse = tuple[Ints, Ints, Floats]


class ItemKnnConfig(Config):
    weighting: Literal["cosine", "tfidf", "bm25"] = "cosine"
    neighbours: PositiveInt = 100  # an item counts among its own
    k1: NonNegativeFloat = 1.2  # bm25 only
    b: float = Field(0.75, ge=0, le=1)  # bm25 only: higher favours the long tail


class ItemKnn(Recommender[ItemKnnConfig]):
    Config = ItemKnnConfig

    @property
    def shares(self) -> Hashable:
        return "item_knn", self.config.weighting, self.config.k1, self.config.b, self._found

    @property
    def _found(self) -> int:
        return max(self.config.neighbours, SHARED_NEIGHBOURS)

    def memory(self, size: Size) -> int:
        return 8 * size.items * min(self._found, size.items) + 32 * size.pairs

    def fit(self, train: Training) -> None:
        def neighbours() -> tuple[Ints, Floats]:
            by_item = _weighted(train.positives_by_item, self.config)
            return _nearest(_parts(by_item), _parts(by_item.T.tocsr()), min(self._found, train.n_items))

        self._neighbours, self._similarity = train.shared(self.shares, neighbours)

    def score(self, queries: Queries) -> Floats:
        return _vote(_parts(queries.positives), self._neighbours, self._similarity, self.config.neighbours)


def _weighted(by_item: csr_array, config: ItemKnnConfig) -> csr_array:
    n_items, per_item = by_item.shape[0], np.diff(by_item.indptr)
    # A user who took nearly every item says little about any pair of them.
    idf = (np.log(n_items) - np.log1p(np.bincount(by_item.indices))).astype(np.float32)[by_item.indices]
    weighted = by_item.copy()
    if config.weighting == "bm25":
        totals = by_item.sum(axis=1)
        length = np.repeat(1 - config.b + config.b * totals / totals.mean(), per_item)
        weighted.data *= (config.k1 + 1) / (config.k1 * length + by_item.data) * idf
        return weighted
    if config.weighting == "tfidf":
        weighted.data = np.sqrt(by_item.data) * idf
    weighted.data /= np.repeat(np.maximum(np.sqrt(weighted.power(2).sum(axis=1)), 1e-12), per_item)
    return weighted


def _parts(matrix: csr_array) -> Sparse:
    # Unsigned indices spare the kernels a test for negative ones.
    return matrix.indptr, matrix.indices.astype(np.int32, copy=False).view(np.uint32), matrix.data


@njit(cache=True, nogil=True)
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


@njit(cache=True, nogil=True)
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
