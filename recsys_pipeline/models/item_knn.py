"""Item neighbours by co-occurrence. Weightings mean what they do in the implicit library."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.models.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.neighbours import Neighbours, nearest, vote
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

SHARED_NEIGHBOURS = 400  # found once, to serve every smaller count


class ItemKnnConfig(Config):
    weighting: Literal["cosine", "tfidf", "bm25"] = "cosine"
    neighbours: PositiveInt = 100  # an item counts among its own
    k1: NonNegativeFloat = 1.2  # bm25 only
    b: float = Field(0.75, ge=0, le=1)  # bm25 only: higher favours the long tail


class ItemKnn(Recommender[ItemKnnConfig]):
    Config = ItemKnnConfig
    scores_sparsely = True

    @property
    def shares(self) -> Hashable:
        return "item_knn", self.config.weighting, self.config.k1, self.config.b, self._found

    @property
    def _found(self) -> int:
        return max(self.config.neighbours, SHARED_NEIGHBOURS)

    def memory(self, size: Size) -> int:
        return 8 * size.items * min(self._found, size.items) + 32 * size.pairs

    def fit(self, train: Training) -> None:
        def neighbours() -> Neighbours:
            by_item = _weighted(train.positives_by_item, self.config)
            return nearest(by_item, by_item.T.tocsr(), min(self._found, train.n_items))

        self._neighbours = train.shared(self.shares, neighbours)

    def score(self, queries: Queries) -> Scores:
        return vote(queries.positives, self._neighbours, self.config.neighbours)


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
