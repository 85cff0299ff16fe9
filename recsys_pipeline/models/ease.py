"""EASE (Steck, 2019): weights B = I - P / diag(P), where P is the inverse of X'X + regularization * I."""

from collections.abc import Hashable

import numpy as np
from pydantic import PositiveFloat
from scipy.linalg import eigh, inv
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.base import NO_OPINION, Config, Recommender, Size
from recsys_pipeline.models.gram import gram_of
from recsys_pipeline.models.sparse_scores import parts
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

# Up to here one eigendecomposition serves every penalty; above, it costs more than several inversions.
# The size alone decides, so that a variant's lists never depend on which other variants the study has.
SPECTRAL_ITEMS = 5000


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
        return 4 * size.items**2 * (4 if size.items <= SPECTRAL_ITEMS else 2)

    def fit(self, train: Training) -> None:
        self._items, self._n_items = np.flatnonzero(train.popularity), train.n_items
        self._spectrum: _Spectrum | None = None
        if len(self._items) <= SPECTRAL_ITEMS:
            self._spectrum = train.shared(self.shares, lambda: _Spectrum(self._gram(train)))
            self._shrink = 1 / (self._spectrum.values + np.float32(self.config.regularization))
            self._diagonal = self._spectrum.squares @ self._shrink
        else:
            gram = self._gram(train)
            gram[np.diag_indices_from(gram)] += self.config.regularization
            self._inverse = np.ascontiguousarray(inv(gram.T, overwrite_a=True, check_finite=False).T)
            self._diagonal = self._inverse.diagonal()

    def score(self, queries: Queries) -> Floats:
        if self._spectrum:
            liked, projected = self._spectrum.project(queries, self._items)
            trained = (projected * self._shrink) @ self._spectrum.transposed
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


class _Spectrum:
    """X'X = V diag(values) V'. Queries are scored through V, so no variant builds an item-by-item matrix."""

    def __init__(self, gram: Floats) -> None:
        values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        self.values, self.vectors = np.maximum(values, 0), np.ascontiguousarray(vectors)
        self.transposed, self.squares = np.ascontiguousarray(vectors.T), self.vectors**2
        self._queries: Queries | None = None

    def project(self, queries: Queries, items: Ints) -> tuple[csr_array, Floats]:
        if queries is not self._queries:
            liked = queries.positives[:, items]
            self._queries, self._projection = queries, (liked, liked @ self.vectors)
        return self._projection
