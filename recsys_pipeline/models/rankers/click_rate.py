"""Each item's smoothed rate of positives, the same for every user."""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.core.base import Config
from recsys_pipeline.models.rankers.base import Ranker
from recsys_pipeline.models.rankers.features import Features


class ClickRate(Ranker[Config]):
    def fit(self, features: Features) -> None:
        self._rates = features.rate(features.fields["item:"], np.array(features.prior))

    def predict(self, features: Features, rows: Ints) -> Floats:
        return self._rates[rows]
