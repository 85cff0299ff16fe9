"""SASRec (Kang and McAuley, 2018): causal self-attention over a user's or a session's items."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import NonNegativeInt

from recsys_pipeline.arrays import Floats, offsets_of
from recsys_pipeline.models.core.base import NO_OPINION, Size, State
from recsys_pipeline.models.core.interests import query_sequences, training_sequences
from recsys_pipeline.models.neural.config import SequenceConfig
from recsys_pipeline.models.neural.recommender import NeuralRecommender
from recsys_pipeline.models.neural.sequences import items_at, last_events
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

if TYPE_CHECKING:
    from recsys_pipeline.models.neural.training import Trained

FULL_SOFTMAX_ITEMS = 20_000
NEGATIVES = 1024


class SasRecConfig(SequenceConfig):
    negatives: NonNegativeInt | None = None  # 0 is full cross-entropy; default: that up to 20,000 items, else 1,024


class SasRec(NeuralRecommender[SasRecConfig]):
    Config = SasRecConfig
    threads = 2

    @property
    def needs_times(self) -> bool:
        return True

    def _negatives(self, n_items: int) -> int:
        return NEGATIVES * (n_items > FULL_SOFTMAX_ITEMS) if self.config.negatives is None else self.config.negatives

    def memory(self, size: Size) -> int:
        logits = self.config.batch_size * (self._negatives(size.items) or size.items)
        return 20 * size.items * self.config.factors + 16 * logits + 120 * size.events

    def prepare(self, train: Training, state: State | None) -> State:
        self._items = state["known_items"] if state else np.unique(training_sequences(train).column("item"))
        self._number = np.full(train.n_items, -1)
        self._number[self._items] = np.arange(len(self._items))
        return {"known_items": self._items}

    def build(self) -> Any:
        from recsys_pipeline.models.neural.sasrec import SasRecNetwork

        return SasRecNetwork(self.config, len(self._items), self._negatives(len(self._items)))

    def train(self, train: Training) -> "Trained[Any]":
        from recsys_pipeline.models.neural.attention import train_next_item

        events = training_sequences(train)
        return train_next_item(self.build, self.config, events, self._number[events.column("item")], self.threads)

    def predict(self, queries: Queries) -> Floats:
        events = query_sequences(queries)
        items = self._number[events.column("item")]
        offsets = offsets_of(events.owner[items >= 0], len(queries))
        latest = last_events(offsets[:-1], offsets[1:], self.config.max_length)
        rows, times = (items_at(values[items >= 0], latest) for values in (items, events.time))
        scores = np.full((len(queries), queries.train.n_items), NO_OPINION)
        scores[:, self._items] = self.network.logits(self.network.final_states(rows, times)).cpu().numpy()
        scores[rows[:, 0] < 0] = NO_OPINION
        return scores
