"""RP3beta (Paudel et al., 2016): a random walk from an item to a user to an item, with popular ends discounted."""

from collections.abc import Hashable

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.models.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.neighbours import Neighbours, nearest, vote
from recsys_pipeline.models.sparse_scores import scaled_columns, scaled_rows
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

SHARED_NEIGHBOURS = 200  # found once, to serve every smaller count


class Rp3BetaConfig(Config):
    alpha: NonNegativeFloat = 1.0  # the power of each step's chance
    beta: NonNegativeFloat = 0.3  # the power of an item's popularity that divides its score
    neighbours: PositiveInt = 100
    normalize: bool = False  # whether each item's kept neighbours weigh 1 together


class Rp3Beta(Recommender[Rp3BetaConfig]):
    Config = Rp3BetaConfig
    scores_sparsely = True

    @property
    def shares(self) -> Hashable:
        return "rp3beta", self.config.alpha, self.config.beta, self._found

    @property
    def _found(self) -> int:
        return max(self.config.neighbours, SHARED_NEIGHBOURS)

    def memory(self, size: Size) -> int:
        return 8 * size.items * min(self._found, size.items) + 48 * size.pairs + 40 * size.items

    def fit(self, train: Training) -> None:
        def walk() -> Neighbours:
            discount = _totals(train.positives_by_item) ** -self.config.beta
            to_items = scaled_columns(self._step(train.positives), discount)
            return nearest(self._step(train.positives_by_item), to_items, min(self._found, train.n_items))

        self._neighbours = train.shared(self.shares, walk)
        self._scales = np.ones(train.n_items)
        if self.config.normalize:
            self._scales /= self._neighbours.similarity[:, : self.config.neighbours].sum(axis=1).clip(1e-30)

    def score(self, queries: Queries) -> Scores:
        return vote(scaled_columns(queries.positives, self._scales), self._neighbours, self.config.neighbours)

    def _step(self, edges: csr_array) -> csr_array:
        step = scaled_rows(edges, 1 / _totals(edges))
        step.data **= self.config.alpha
        return step


def _totals(edges: csr_array) -> np.ndarray:
    return edges.sum(axis=1).astype(float).clip(1e-12)
