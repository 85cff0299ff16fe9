"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008).

Parameters mean what they do in the implicit library: a positive has confidence alpha * weight, and any other pair 1.
Each half-step first whitens the fixed side, which turns Y'Y + regularization * I into the identity. Conjugate
gradients then need no dense product and converge in fewer steps.
"""

import numpy as np
from pydantic import PositiveFloat, PositiveInt
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import Config, Size
from recsys_pipeline.models.core.factors import FactorModel
from recsys_pipeline.models.kernels.als_solver import solve_rows
from recsys_pipeline.models.kernels.simd import LANES, aligned_like
from recsys_pipeline.splits.training import Training

TRAINING_STEPS = 2  # of conjugate gradients, from the last iteration's solution
FOLD_IN_STEPS = 10  # from zero


class AlsConfig(Config):
    factors: PositiveInt = 32
    regularization: PositiveFloat = 30.0
    alpha: PositiveFloat = 3.0
    iterations: PositiveInt = 15


class Als(FactorModel[AlsConfig]):
    Config = AlsConfig

    def memory(self, size: Size) -> int:
        return 16 * self._width * (size.users + size.items) + 32 * self._width**2 + 8 * size.pairs

    @property
    def _width(self) -> int:
        """Vectors are padded with zeros, which stay zero, to whole SIMD registers."""
        return -(-self.config.factors // LANES) * LANES

    def fit(self, train: Training) -> None:
        users, items = (np.zeros((count, self._width), np.float32) for count in train.positives.shape)
        rng, factors = np.random.default_rng(self.config.seed), self.config.factors
        items[:, :factors] = 0.1 * rng.standard_normal((len(items), factors), np.float32)
        users = self._solve(train.positives, items, users, TRAINING_STEPS)
        # From here on, an item without a positive has a vector of zeros, and changes nothing.
        trained = np.flatnonzero(train.popularity)
        by_user, by_item = train.positives, train.positives_by_item
        if len(trained) < train.n_items:
            by_user, by_item, items = by_user[:, trained], by_item[trained], items[trained]
        items = self._solve(by_item, users, items, TRAINING_STEPS)
        for _ in range(self.config.iterations - 1):
            users = self._solve(by_user, items, users, TRAINING_STEPS)
            items = self._solve(by_item, users, items, TRAINING_STEPS)
        self.user_factors, self.item_factors = users, np.zeros((train.n_items, self._width), np.float32)
        self.item_factors[trained] = items

    def fold_in(self, positives: csr_array) -> Floats:
        start = np.zeros((positives.shape[0], self._width), np.float32)
        return self._solve(positives, self.item_factors, start, FOLD_IN_STEPS)

    def _solve(self, positives: csr_array, fixed: Floats, start: Floats, steps: int) -> Floats:
        gram = (fixed.T @ fixed).astype(float)
        # The floor keeps a tiny penalty from drowning in float32's rounding.
        gram[np.diag_indices_from(gram)] += max(self.config.regularization, 1e-6 * gram.diagonal().max())
        factor = cholesky(gram, lower=True, check_finite=False)
        inverse = dtrtri(factor, lower=True)[0].astype(np.float32)
        solution = start @ factor.astype(np.float32)
        rows = (positives.indptr, positives.indices, positives.data)
        solve_rows(
            rows, np.float32(self.config.alpha), np.matmul(fixed, inverse.T, out=aligned_like(fixed)), solution, steps
        )
        return solution @ inverse
