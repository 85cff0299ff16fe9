"""The session's own items, latest first, and then popular ones. Under other protocols, the user's own."""

import numpy as np

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import NO_OPINION, Config, Recommender
from recsys_pipeline.models.core.interests import query_sequences
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class RecentItems(Recommender[Config]):
    needs_positives = False
    uses_weights = False

    @property
    def needs_times(self) -> bool:
        return True

    def fit(self, train: Training) -> None:
        """There is nothing to learn: the popular items are the fallback's."""

    def score(self, queries: Queries) -> Floats:
        events = query_sequences(queries)
        block = np.cumsum(np.diff(events.time, prepend=0) != 0)  # events of one moment tie
        scores = np.full((len(queries), queries.train.n_items), NO_OPINION)
        recency = block - block[events.offsets[events.owner + 1] - 1]
        np.maximum.at(scores, (events.owner, events.column("item")), recency.astype(np.float32))
        return scores
