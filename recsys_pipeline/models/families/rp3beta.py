"""RP3beta (Paudel et al., 2016): a random walk from an item to a user to an item, with popular ends discounted."""

from collections.abc import Hashable

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.kernels.neighbours import Neighbours, nearest
from recsys_pipeline.models.kernels.sparse_scores import scaled_rows, weighted_sum
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

SHARED_NEIGHBOURS = 200  # found once, to serve every smaller count


class Rp3BetaConfig(Config):
    alpha: NonNegativeFloat = 1.0  # the power of each step's chance
    beta: NonNegativeFloat = 0.3  # the power of an item's popularity that divides its score
    neighbours: PositiveInt = 100
    normalize: bool = False  # whether the kept walks from each item weigh 1 together


class Rp3Beta(Recommender[Rp3BetaConfig]):
    Config = Rp3BetaConfig
    scores_sparsely = True

    @property
    def shares(self) -> Hashable:
        return "rp3beta", self.config.alpha, self._found

    @property
    def _found(self) -> int:
        return max(self.config.neighbours, SHARED_NEIGHBOURS)

    def memory(self, size: Size) -> int:
        return 48 * size.items * min(self._found, size.items) + 48 * size.pairs + 40 * size.items

    def fit(self, train: Training) -> None:
        """Each item keeps the items that lead to it most often. Keeping each item's likeliest ends ranks far worse."""

        def starts() -> Neighbours:
            to_users, to_items = self._step(train.positives_by_item), self._step(train.positives)
            return nearest(to_items.T.tocsr(), to_users.T.tocsr(), min(self._found, train.n_items))

        found, count = train.shared(self.shares, starts), self.config.neighbours
        chances = Neighbours(found.items[:, :count], found.similarity[:, :count]).matrix(train.n_items)
        discount = _totals(train.positives_by_item).clip(1e-6) ** -self.config.beta
        self._weights = scaled_rows(chances, discount).T.tocsr()
        if self.config.normalize:
            self._weights = scaled_rows(self._weights, 1 / _totals(self._weights))

    def score(self, queries: Queries) -> Scores:
        return weighted_sum(queries.positives, self._weights)

    def _step(self, edges: csr_array) -> csr_array:
        step = scaled_rows(edges, 1 / _totals(edges))
        step.data **= self.config.alpha
        return step


def _totals(edges: csr_array) -> np.ndarray:
    return edges.sum(axis=1).astype(float).clip(1e-30)
