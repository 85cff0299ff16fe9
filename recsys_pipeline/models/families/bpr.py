"""Bayesian personalised ranking, trained by the implicit library."""

import threading

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array, csr_matrix

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import Config, Size
from recsys_pipeline.models.core.factors import FactorModel
from recsys_pipeline.splits.training import Training


class BprConfig(Config):
    factors: PositiveInt = 32
    learning_rate: PositiveFloat = 0.05
    regularization: NonNegativeFloat = 0.01
    iterations: PositiveInt = 50


class Bpr(FactorModel[BprConfig]):
    Config = BprConfig
    uses_weights = False

    def memory(self, size: Size) -> int:
        return 12 * (self.config.factors + 1) * (size.users + size.items) + 16 * size.pairs

    def fit(self, train: Training) -> None:
        from implicit.cpu.bpr import BayesianPersonalizedRanking
        from tqdm import tqdm

        tqdm.set_lock(threading.RLock())  # its default is a semaphore, which a stopped worker would leak
        # With more threads, updates race and no seed gives the same model twice.
        settings = self.config.model_dump(exclude={"seed"})
        model = BayesianPersonalizedRanking(**settings, num_threads=1, random_state=self.config.seed)
        model.fit(csr_matrix(train.positives, copy=True), show_progress=False)
        self.user_factors, self.item_factors = model.user_factors, model.item_factors

    def fold_in(self, positives: csr_array) -> Floats:
        vectors = positives @ self.item_factors / positives.sum(axis=1).clip(1e-9)[:, None]
        vectors[:, -1] = 1  # the last factor carries the items' biases
        return vectors
