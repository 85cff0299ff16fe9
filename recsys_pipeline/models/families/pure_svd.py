"""PureSVD: a user's positives, projected onto the leading singular vectors."""

from collections.abc import Hashable

import numpy as np
from pydantic import PositiveInt
from scipy.linalg import cholesky, eigh, solve_triangular

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import Config, Recommender, Size
from recsys_pipeline.models.kernels.products import Vectors
from recsys_pipeline.models.kernels.sparse_scores import parts, times_dense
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
        return 4 * min(self._width, size.items) * (size.users + 6 * size.items) + 8 * size.pairs

    def fit(self, train: Training) -> None:
        vectors = train.shared(self.shares, lambda: singular_vectors(train, self._width, self.config.seed))
        self._vectors = np.ascontiguousarray(vectors[:, : self.config.factors])

    def dot_product_vectors(self, queries: Queries) -> Vectors:
        return Vectors(queries.positives @ self._vectors, self._vectors, queries.train.popularity)

    def score(self, queries: Queries) -> Floats:
        return PureSvd.dot_product_vectors(self, queries).scores()


def singular_vectors(train: Training, width: int, seed: int) -> Floats:
    """The leading right singular vectors, by subspace iteration from a seeded start."""
    by_user, by_item = parts(train.positives), parts(train.positives_by_item)
    width = min(width, *train.positives.shape)
    basis = np.random.default_rng(seed).standard_normal((train.n_items, width), np.float32)
    for _ in range(POWER_ITERATIONS):
        basis = _orthonormal(times_dense(by_item, times_dense(by_user, basis)))
    values, rotation = eigh(basis.T.astype(float) @ times_dense(by_item, times_dense(by_user, basis)))
    return basis @ rotation[:, values > 1e-6 * values[-1]][:, ::-1].astype(np.float32)


def _orthonormal(vectors: Floats) -> Floats:
    """Cholesky's QR, several times quicker than Householder's. The ridge covers a matrix of low rank."""
    precise = vectors.astype(float)
    gram = precise.T @ precise
    factor = cholesky(gram + 1e-12 * gram.diagonal().max() * np.eye(len(gram)), lower=True)
    return np.ascontiguousarray(solve_triangular(factor, precise.T, lower=True).T, np.float32)
