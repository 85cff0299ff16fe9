"""Two-tower retrieval, with or without the logQ correction (Yi et al., 2019)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import NO_OPINION, Size, State
from recsys_pipeline.models.core.content_vectors import content_vectors
from recsys_pipeline.models.core.interests import query_sequences, training_sequences
from recsys_pipeline.models.neural.config import TwoTowerConfig
from recsys_pipeline.models.neural.recommender import NeuralRecommender
from recsys_pipeline.models.neural.sequences import last_items
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

if TYPE_CHECKING:
    from recsys_pipeline.models.neural.training import Trained


class TwoTower(NeuralRecommender[TwoTowerConfig]):
    Config = TwoTowerConfig

    def memory(self, size: Size) -> int:
        return 40 * size.items * self.config.factors + 120 * size.events + 16 * self.config.batch_size**2

    def prepare(self, train: Training, state: State | None) -> State:
        self._content, self._item_vectors = np.zeros((train.n_items, 1), np.float32), None
        if self.config.content:
            self._content = state["item_content"] if state else content_vectors(train, self.config)
        self._unknown = (train.exposure == 0) & ~self._content.any(axis=1)
        if not self.config.content:
            self._unknown[:] = True
            self._unknown[training_sequences(train).column("item")] = False
        return {"item_content": self._content}

    def build(self) -> Any:
        from recsys_pipeline.models.neural.towers import Towers

        return Towers(self.config, self._content)

    def train(self, train: Training) -> "Trained[Any]":
        from recsys_pipeline.models.neural.towers import train_towers

        return train_towers(self.build, self.config, training_sequences(train))

    def predict(self, queries: Queries) -> Floats:
        from recsys_pipeline.models.neural.training import tensor_for

        network, rows = self.network, last_items(query_sequences(queries), self.config.max_length)
        if self._item_vectors is None:
            self._item_vectors = network.item_tower(tensor_for(network, np.arange(len(self._unknown))))
        scores = (network.query_tower(tensor_for(network, rows)) @ self._item_vectors.T).cpu().numpy()
        scores[:, self._unknown] = scores[rows[:, 0] < 0] = NO_OPINION
        return scores
