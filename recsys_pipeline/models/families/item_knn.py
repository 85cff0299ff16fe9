"""Item neighbours by co-occurrence. Weightings mean what they do in the implicit library."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.kernels.neighbours import Neighbours, nearest, vote
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

SHARED_NEIGHBOURS = 400  # found once, to serve every smaller count
SHARED_UP_TO = 250_000  # trained items. For more, so many neighbours would take gigabytes


class ItemKnnConfig(Config):
    weighting: Literal["cosine", "tfidf", "bm25"] = "cosine"
    neighbours: PositiveInt = 100  # an item counts among its own
    k1: NonNegativeFloat = 1.2  # bm25 only
    b: float = Field(0.75, ge=0, le=1)  # bm25 only: higher favours the long tail


class ItemKnn(Recommender[ItemKnnConfig]):
    Config = ItemKnnConfig
    scores_sparsely = True
    counts_untrained_items = False

    @property
    def shares(self) -> Hashable:
        return "item_knn", self.config.weighting, self.config.k1, self.config.b, self._found(0)

    def _found(self, trained_items: int) -> int:
        return max(self.config.neighbours, SHARED_NEIGHBOURS if trained_items <= SHARED_UP_TO else 0)

    def memory(self, size: Size) -> int:
        return 8 * size.items * min(self._found(size.items), size.items) + 32 * size.pairs

    def fit(self, train: Training) -> None:
        self._trained = np.flatnonzero(train.popularity)
        count = min(self._found(len(self._trained)), len(self._trained))

        def neighbours() -> Neighbours:
            by_item = _weighted(train.positives_by_item, self.config)
            # The untrained items' rows are empty, so they can be left out without a copy.
            rows = (by_item.data, by_item.indices, np.append(by_item.indptr[self._trained], by_item.indptr[-1]))
            return nearest(csr_array(rows, (len(self._trained), by_item.shape[1])), by_item.T.tocsr(), count)

        self._neighbours = train.shared((self.shares, count), neighbours)

    def score(self, queries: Queries) -> Scores:
        return vote(
            queries.positives[:, self._trained], self._neighbours, self.config.neighbours, queries.train.n_items
        )


def _weighted(by_item: csr_array, config: ItemKnnConfig) -> csr_array:
    n_items, per_item = by_item.shape[0], np.diff(by_item.indptr)
    # A user who took nearly every item says little about any pair of them.
    idf = (np.log(n_items) - np.log1p(np.bincount(by_item.indices))).astype(np.float32)[by_item.indices]
    weighted = csr_array((by_item.data.copy(), by_item.indices, by_item.indptr), by_item.shape)
    if config.weighting == "bm25":
        totals = by_item.sum(axis=1)
        length = np.repeat(1 - config.b + config.b * totals / totals.mean(), per_item)
        weighted.data *= (config.k1 + 1) / (config.k1 * length + by_item.data) * idf
        return weighted
    if config.weighting == "tfidf":
        weighted.data = np.sqrt(by_item.data) * idf
    weighted.data /= np.repeat(np.maximum(np.sqrt(weighted.power(2).sum(axis=1)), 1e-12), per_item)
    return weighted
