"""Users' models get copies of the data, so that nothing they do to it can reach another variant."""

from dataclasses import replace

import numpy as np

from recsys_pipeline.models.core.base import Size
from recsys_pipeline.models.core.user_models import users_code
from recsys_pipeline.models.core.wrapper import Wrapper
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

BYTES_PER_PAIR = 24  # `seen`, `positives` and `positives_by_item`


class Isolated(Wrapper):
    """Seen items and the fallback come from the original, so scaling `train.positives` in place is harmless."""

    def memory(self, size: Size) -> int:
        with users_code("memory()"):
            return int(self.inner.memory(size)) + BYTES_PER_PAIR * size.pairs

    def shown_training(self, train: Training) -> Training:
        return train.private_copy()

    def shown_queries(self, queries: Queries) -> Queries:
        private = replace(queries.take(np.arange(len(queries))), train=self.train)
        vars(private)["seen"] = queries.seen.copy()  # not derived from the training data, which `fit` may have changed
        return private
