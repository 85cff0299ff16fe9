"""Generative retrieval with semantic IDs (after Rajput et al., 2023)."""

import time
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveInt

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.metrics.engine import per_query
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.metrics.views import full_view
from recsys_pipeline.models.core.base import NO_OPINION, Size, State
from recsys_pipeline.models.core.content_vectors import ContentConfig, content_vectors
from recsys_pipeline.models.core.interests import query_sequences, training_sequences
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.kernels.semantic_codes import residual_codes
from recsys_pipeline.models.neural.config import SequenceConfig
from recsys_pipeline.models.neural.recommender import NeuralRecommender
from recsys_pipeline.models.neural.sequences import last_items
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training
from recsys_pipeline.study.evaluation import Evaluation

if TYPE_CHECKING:
    from recsys_pipeline.models.neural.training import Trained

DIAGNOSED_QUERIES = 200  # exact scoring runs the decoder for every item


class SemanticIdConfig(SequenceConfig, ContentConfig):
    epochs: PositiveInt = 30
    levels: int = Field(2, ge=1, le=8)
    codes: int = Field(128, ge=2, le=4096)  # at each level
    beam_width: PositiveInt = 200
    exact: bool = False  # score the whole catalogue, with no beam
    shuffle_codes: bool = False  # the control: the same codes, on other items


class SemanticId(NeuralRecommender[SemanticIdConfig]):
    Config = SemanticIdConfig
    threads = 2

    @property
    def needs_times(self) -> bool:
        return True

    def memory(self, size: Size) -> int:
        return 16 * size.items * self.config.levels * self.config.codes + 120 * size.events + 200_000_000

    def prepare(self, train: Training, state: State | None) -> State:
        config = self.config
        self._width = None if config.exact else config.beam_width
        if state:
            self.codes = state["item_codes"]
        else:
            self.codes = residual_codes(content_vectors(train, config), config.levels, config.codes, config.seed)
            if config.shuffle_codes:
                self.codes = np.random.default_rng(config.seed).permutation(self.codes)
        return {"item_codes": self.codes}

    def build(self) -> Any:
        from recsys_pipeline.models.neural.generator import CodeGenerator

        return CodeGenerator(self.config, self.codes, self.config.codes)

    def train(self, train: Training) -> "Trained[Any]":
        from recsys_pipeline.models.neural.attention import train_next_item

        # A control that stopped early would make the real codes look better than they are.
        config = self.config.model_copy(update={"validation_share": 0.0}) if self.config.shuffle_codes else self.config
        events = training_sequences(train)
        return train_next_item(self.build, config, events, events.column("item"), self.threads)

    def predict(self, queries: Queries) -> Floats:
        rows = last_items(query_sequences(queries), self.config.max_length)
        states = self.network.final_states(rows)
        found = self.network.exact(states) if self._width is None else self.network.beam(states, self._width)
        return np.where(rows[:, :1] >= 0, found.cpu().numpy(), NO_OPINION)

    def diagnose(self, queries: Queries, targets: Targets, evaluation: Evaluation) -> dict[str, pa.Table]:
        sample = np.sort(np.argsort(queries.hashes)[:DIAGNOSED_QUERIES])
        k, fitted_width, asked = evaluation.stated_objective.k, self._width, queries.take(sample)

        def measure(width: int | None) -> tuple[Ints, float, float]:
            self._width, started = width, time.perf_counter()
            lists, whole = recommend(self, asked, k), np.full((len(queries), k), -1, np.int32)
            whole[sample] = lists.items
            recall = per_query(targets, [targets.hits(whole)], full_view(targets), "recall", k).numerators[0, sample]
            return lists.items, recall.mean(), time.perf_counter() - started

        if not evaluation.beam_widths:
            return {}
        measured = {width: measure(width) for width in (None, *evaluation.beam_widths)}
        self._width, (exact, exact_recall, _) = fitted_width, measured[None]
        rows = [
            {
                "width": width,
                "k": k,
                "overlap": ((items[:, :, None] == exact[:, None]).any(axis=1) & (exact >= 0)).sum()
                / (exact >= 0).sum(),
                "recall": recall,
                "recall_lost": exact_recall - recall,
                "seconds": seconds,
                "queries": len(sample),
            }
            for width, (items, recall, seconds) in measured.items()
        ]
        return {"beam": pa.Table.from_pylist(rows)}
