"""The contract of a ranker."""

from abc import ABC, abstractmethod

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.core.base import C, Model, Size
from recsys_pipeline.models.rankers.features import Features


class Ranker(Model[C], ABC):
    def memory(self, size: Size) -> int:
        return 1000 * size.events

    @abstractmethod
    def fit(self, features: Features) -> None:
        """Learn from the rows `features.train`."""

    @abstractmethod
    def predict(self, features: Features, rows: Ints) -> Floats:
        """Each row's chance of being a positive."""
