"""PureSVD: a user's positives, projected onto the leading singular vectors."""

from collections.abc import Hashable

import numpy as np
from pydantic import PositiveInt
from scipy.linalg import cholesky, eigh, solve_triangular
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.base import NO_OPINION, Config, Recommender, Size
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

SHARED_FACTORS = 128  # found once, to serve every smaller rank
POWER_ITERATIONS = 8


class PureSvdConfig(Config):
    factors: PositiveInt = 32


class PureSvd(Recommender[PureSvdConfig]):
    Config = PureSvdConfig

    @property
    def shares(self) -> Hashable:
        return "pure_svd", self.config.seed, self._width

    @property
    def _width(self) -> int:
        """A quarter more vectors than are wanted make the wanted ones converge."""
        return max(self.config.factors, SHARED_FACTORS) * 5 // 4

    def memory(self, size: Size) -> int:
        return 4 * min(self._width, size.items) * (size.users + 6 * size.items)

    def fit(self, train: Training) -> None:
        vectors = train.shared(self.shares, lambda: singular_vectors(train.positives, self._width, self.config.seed))
        self._vectors = np.ascontiguousarray(vectors[:, : self.config.factors])

    def score(self, queries: Queries) -> Floats:
        scores = (queries.positives @ self._vectors) @ self._vectors.T
        scores[:, queries.train.popularity == 0] = NO_OPINION
        return scores


def singular_vectors(matrix: csr_array, width: int, seed: int) -> Floats:
    """The leading right singular vectors, by subspace iteration from a seeded start."""
    width = min(width, *matrix.shape)
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = _orthonormal(matrix.T @ (matrix @ basis))
    values, rotation = eigh(basis.T.astype(float) @ (matrix.T @ (matrix @ basis)))
    return basis @ rotation[:, values > 1e-6 * values[-1]][:, ::-1].astype(np.float32)


def _orthonormal(vectors: Floats) -> Floats:
    """Cholesky's QR, several times quicker than Householder's. The ridge covers a matrix of low rank."""
    precise = vectors.astype(float)
    gram = precise.T @ precise
    factor = cholesky(gram + 1e-12 * gram.diagonal().max() * np.eye(len(gram)), lower=True)
    return np.ascontiguousarray(solve_triangular(factor, precise.T, lower=True).T, np.float32)
