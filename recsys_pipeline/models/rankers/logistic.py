"""Logistic regression on one-hot fields."""

import numpy as np
from pydantic import PositiveFloat
from scipy.sparse import csr_array
from scipy.special import expit

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.core.base import Config, State
from recsys_pipeline.models.rankers.base import Ranker
from recsys_pipeline.models.rankers.features import Features


class LogisticConfig(Config):
    regularization: PositiveFloat = 5.0  # the inverse of scikit-learn's C


class Logistic(Ranker[LogisticConfig]):
    Config = LogisticConfig

    def fit(self, features: Features) -> None:
        from sklearn.linear_model import LogisticRegression

        codes = features.codes[features.train]
        entries = (np.ones(codes.size), codes.ravel(), np.arange(len(codes) + 1) * codes.shape[1])
        one_hot = csr_array(entries, shape=(len(codes), features.codes.max() + 1))
        model = LogisticRegression(C=1 / self.config.regularization, solver="newton-cg")
        model.fit(one_hot, features.labels[features.train, 0])
        self._weights, self._intercept = model.coef_[0], model.intercept_

    def predict(self, features: Features, rows: Ints) -> Floats:
        return expit(self._weights[features.codes[rows]].sum(axis=1) + self._intercept)

    def state(self) -> State:
        return {"weights": self._weights, "intercept": self._intercept}
