"""Boosted trees on the statistics and on fields with few values."""

from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.special import expit

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.core.base import Config, State
from recsys_pipeline.models.core.boosting import grow_trees
from recsys_pipeline.models.neural.config import Share
from recsys_pipeline.models.neural.sequences import validation_slice
from recsys_pipeline.models.rankers.base import Ranker
from recsys_pipeline.models.rankers.features import Features

MOST_VALUES = 64  # a field with more enters through its statistics alone


class LightGbmConfig(Config):
    trees: PositiveInt = 500  # at most
    leaves: int = Field(15, ge=2)
    learning_rate: PositiveFloat = 0.04
    validation_share: Share = 0.1


class LightGbm(Ranker[LightGbmConfig]):
    """Early stopping finds the number of rounds, and then all training rows grow that many."""

    Config = LightGbmConfig
    runtime = "lightgbm"

    def fit(self, features: Features) -> None:
        config, rows, rounds = self.config, features.train, self.config.trees
        settings = {"objective": "binary", "num_leaves": config.leaves, "learning_rate": config.learning_rate}
        settings |= {"min_data_in_leaf": 50, "lambda_l2": 20, "cat_l2": 50, "cat_smooth": 50, "feature_fraction": 0.8}
        if (held := validation_slice(features.time[rows], config.validation_share, config.seed)).any():
            earlier, later = (self._data(features, rows[part]) for part in (~held, held))
            rounds = grow_trees(settings, earlier, rounds, config.seed, validation=later).rounds
        self.trees = grow_trees(settings, self._data(features, rows), rounds, config.seed)

    def predict(self, features: Features, rows: Ints) -> Floats:
        return expit(self.trees.predict(self._data(features, rows)["data"]))

    def state(self) -> State:
        return self.trees.state()

    def _data(self, features: Features, rows: Ints) -> dict[str, Any]:
        few = [codes[rows] for codes in features.fields.values() if codes.max() <= MOST_VALUES]
        data = np.column_stack([*few, features.dense[rows]]).astype(np.float32)
        return {"data": data, "label": features.labels[rows, 0], "categorical_feature": list(range(len(few)))}
