"""Items that resemble those a query has liked. It needs no events on an item, so it can recommend new ones."""

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import NO_OPINION, Recommender, Size, State
from recsys_pipeline.models.core.content_vectors import ContentConfig, content_vectors, unit_rows
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class Content(Recommender[ContentConfig]):
    Config = ContentConfig

    @property
    def runtime(self) -> str:
        return "torch" if self.config.encoder else "numpy"

    def memory(self, size: Size) -> int:
        return 24 * size.items * self.config.dimensions

    def fit(self, train: Training) -> None:
        self._vectors = content_vectors(train, self.config)

    def score(self, queries: Queries) -> Floats:
        tastes = unit_rows(queries.positives @ self._vectors)
        scores = tastes @ self._vectors.T
        scores[:, ~self._vectors.any(axis=1)] = NO_OPINION
        scores[~tastes.any(axis=1)] = NO_OPINION
        return scores

    def state(self) -> State:
        return {"vectors": self._vectors}

    def restore(self, train: Training, state: State) -> None:
        self._vectors = state["vectors"]
