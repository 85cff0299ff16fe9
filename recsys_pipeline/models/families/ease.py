"""EASE (Steck, 2019): weights B = I - P / diag(P), where P is the inverse of X'X + regularization * I."""

from collections.abc import Hashable

import numpy as np
from pydantic import PositiveFloat
from scipy.linalg import inv
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.core.base import NO_OPINION, Config, Recommender, Size
from recsys_pipeline.models.kernels.banded import Banded
from recsys_pipeline.models.kernels.gram import gram_of
from recsys_pipeline.models.kernels.sparse_scores import parts, times_dense
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

# Up to here one reduction serves every penalty. Above, the inverse itself takes less memory and scores faster.
# The size alone decides, so that a variant's lists never depend on which other variants the study has.
SHARED_ITEMS = 5000


class EaseConfig(Config):
    regularization: PositiveFloat = 250.0


class Ease(Recommender[EaseConfig]):
    Config = EaseConfig
    counts_untrained_items = False
    lighter_family = "sparse_ease"

    @property
    def shares(self) -> Hashable:
        return "ease"

    def memory(self, size: Size) -> int:
        return 4 * size.items**2 * (4 if size.items <= SHARED_ITEMS else 2)

    def fit(self, train: Training) -> None:
        self._items, self._n_items = np.flatnonzero(train.popularity), train.n_items
        self._reduced: _Reduced | None = None
        if len(self._items) <= SHARED_ITEMS:
            self._reduced = train.shared(self.shares, lambda: _Reduced(self._gram(train)))
            self._factor = self._reduced.banded.factor(self.config.regularization)
            self._root = self._factor.solve(self._reduced.banded.basis)
            self._diagonal = np.einsum("ij,ij->j", self._root, self._root)
        else:
            gram = self._gram(train)
            gram[np.diag_indices_from(gram)] += self.config.regularization
            self._inverse = np.ascontiguousarray(inv(gram.T, overwrite_a=True, check_finite=False).T)
            self._diagonal = self._inverse.diagonal()

    def score(self, queries: Queries) -> Floats:
        if self._reduced:
            liked, projected = self._reduced.project(queries, self._items)
            trained = self._factor.solve(projected).T @ self._root
        else:
            liked = queries.positives[:, self._items]
            trained = liked @ self._inverse
        trained /= -self._diagonal
        trained[liked.nonzero()] += liked.data
        if len(self._items) == self._n_items:
            return trained
        scores = np.full((len(queries), self._n_items), NO_OPINION)
        scores[:, self._items] = trained
        return scores

    def _gram(self, train: Training) -> Floats:
        liked = train.positives[:, self._items]
        return gram_of(*parts(liked), len(self._items))


class _Reduced:
    """X'X as a banded matrix in another basis, with the latest queries in that basis."""

    def __init__(self, gram: Floats) -> None:
        self.banded = Banded(gram)
        self._by_item = np.ascontiguousarray(self.banded.basis.T)
        self._queries: Queries | None = None

    def project(self, queries: Queries, items: Ints) -> tuple[csr_array, Floats]:
        if queries is not self._queries:
            liked = queries.positives[:, items]
            self._queries, self._projection = queries, (liked, times_dense(parts(liked), self._by_item).T.copy())
        return self._projection
