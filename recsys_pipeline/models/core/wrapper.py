"""A recommender that stands between another one and its data."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

import pyarrow as pa

from recsys_pipeline.hashing.code import source_version
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size, State
from recsys_pipeline.models.kernels.products import Vectors
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training
from recsys_pipeline.study.evaluation import Evaluation


class Wrapper(Recommender[Config]):
    """To the sweep it looks like the inner model. A subclass says what that model is shown."""

    def __init__(self, inner: Recommender[Any]) -> None:
        super().__init__(getattr(inner, "config", Config()))  # a user's constructor need not keep it
        self.inner, self.threads = inner, inner.threads
        self.counts_untrained_items, self.lighter_family = inner.counts_untrained_items, inner.lighter_family
        self._follow_inner()

    @abstractmethod
    def shown_training(self, train: Training) -> Training: ...

    @abstractmethod
    def shown_queries(self, queries: Queries) -> Queries: ...

    @property
    def runtime(self) -> str:
        return self.inner.runtime

    @property
    def needs_times(self) -> bool:
        return self.inner.needs_times

    @property
    def version(self) -> str:
        return fingerprint(self.inner.version, source_version(type(self).__module__))

    @property
    def shares(self) -> Hashable | None:
        return self.inner.shares

    def memory(self, size: Size) -> int:
        return self.inner.memory(size)

    def fit(self, train: Training) -> None:
        self.train = self.shown_training(train)
        self.inner.fit(self.train)
        self._follow_inner()

    def restore(self, train: Training, state: State) -> None:
        self.train = self.shown_training(train)
        self.inner.restore(self.train, state)
        self._follow_inner()

    def state(self) -> State:
        return self.inner.state()

    def score(self, queries: Queries) -> Scores:
        return self.inner.score(self.shown_queries(queries))

    def dot_product_vectors(self, queries: Queries) -> Vectors | None:
        return self.inner.dot_product_vectors(self.shown_queries(queries))

    def diagnose(self, queries: Queries, targets: Targets, evaluation: Evaluation) -> dict[str, pa.Table]:
        return self.inner.diagnose(self.shown_queries(queries), targets, evaluation)

    def _follow_inner(self) -> None:
        """A model may set these as late as in `fit`."""
        self.needs_positives, self.uses_fallback = self.inner.needs_positives, self.inner.uses_fallback
        self.scores_sparsely, self.fit_warnings = self.inner.scores_sparsely, self.inner.fit_warnings
