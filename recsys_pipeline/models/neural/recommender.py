"""What the neural recommenders share. This module does not import torch."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, TypeVar

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import Recommender, State
from recsys_pipeline.models.neural.config import NeuralConfig
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

if TYPE_CHECKING:
    from recsys_pipeline.models.neural.training import Trained

C = TypeVar("C", bound=NeuralConfig)


class NeuralRecommender(Recommender[C]):
    runtime = "torch"
    needs_positives = False
    uses_weights = False

    @abstractmethod
    def prepare(self, train: Training, state: State | None) -> State:
        """Set up all that is not a weight, from `state` if there is one. Returns the arrays to store of it."""

    @abstractmethod
    def build(self) -> Any:
        """A network with fresh weights."""

    @abstractmethod
    def train(self, train: Training) -> "Trained[Any]": ...

    @abstractmethod
    def predict(self, queries: Queries) -> Floats:
        """As `score`, with gradients already off."""

    def fit(self, train: Training) -> None:
        self._arrays = self.prepare(train, None)
        self.network = self.train(train).network

    def score(self, queries: Queries) -> Floats:
        from recsys_pipeline.models.neural.training import scoring

        with scoring(self.threads):
            return self.predict(queries)

    def state(self) -> State:
        from recsys_pipeline.models.neural.training import network_state

        return network_state(self.network) | self._arrays

    def restore(self, train: Training, state: State) -> None:
        from recsys_pipeline.models.neural.training import restore_network

        self._arrays = self.prepare(train, state)
        self.network = restore_network(self.build, self.config, state)
