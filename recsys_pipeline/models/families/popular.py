"""The same list for everyone: items by their number of distinct users."""

import numpy as np
from pydantic import PositiveFloat

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import NO_OPINION, Config, Recommender
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import DAY, Training


class PopularConfig(Config):
    days: PositiveFloat | None = None  # count only the last days of training


class Popular(Recommender[PopularConfig]):
    Config = PopularConfig
    needs_positives = False
    scores_sparsely = True  # its one row serves any number of queries

    def __init__(self, config: PopularConfig) -> None:
        super().__init__(config)
        self.uses_weights = config.days is None  # all-time popularity fades with a half-life

    @property
    def needs_times(self) -> bool:
        return self.config.days is not None

    def fit(self, train: Training) -> None:
        users = train.popularity
        if self.config.days is not None:
            recent = train.last_positive >= train.cutoff - self.config.days * DAY
            users = np.bincount(train.positives.indices[recent], minlength=train.n_items)
        self._scores = np.where(users > 0, users, NO_OPINION).astype(np.float32)

    def score(self, queries: Queries) -> Floats:
        return np.broadcast_to(self._scores, (len(queries), len(self._scores)))
