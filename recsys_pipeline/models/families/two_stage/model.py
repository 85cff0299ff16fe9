"""The second stage: LightGBM learns to order candidates, on a period that the first stage has not seen."""

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.models.core.base import NO_OPINION, Config, Recommender, Size, State
from recsys_pipeline.models.core.boosting import Trees, grow_trees
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.families.two_stage.candidates import FEATURES, SOURCES, Retriever
from recsys_pipeline.models.families.two_stage.periods import inner_fold, moment
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training, microseconds
from recsys_pipeline.study.evaluation import Evaluation

BLOCK = 1000  # queries whose features are held at once


class TwoStageConfig(Config):
    own_quota: NonNegativeInt = 100
    graph_quota: NonNegativeInt = 120
    content_quota: NonNegativeInt = 40
    popular_quota: PositiveInt = 40
    ranker_days: PositiveFloat = 14.0  # at most a third of the training period
    half_life_days: PositiveFloat = 30.0
    trees: PositiveInt = 100
    leaves: int = Field(15, ge=2)
    learning_rate: PositiveFloat = 0.06
    min_queries: PositiveInt = 20
    max_queries: PositiveInt = 6000  # that the ranker learns from


class TwoStage(Recommender[TwoStageConfig]):
    Config = TwoStageConfig
    runtime = "lightgbm"
    threads = 2
    needs_positives = False

    @property
    def needs_times(self) -> bool:
        return True

    @property
    def _quotas(self) -> list[int]:
        return [getattr(self.config, f"{source}_quota") for source in SOURCES]

    def memory(self, size: Size) -> int:
        rows = min(self.config.max_queries, size.events) * sum(self._quotas)
        return 250 * size.events + 12_000 * size.items + 12 * len(FEATURES) * rows

    def fit(self, train: Training) -> None:
        config, inner = self.config, self._prepare(train)
        features, labels, sizes = self._pairs(inner) if inner.targets else ([], [], [])
        if (usable := sum(map(len, sizes))) < config.min_queries:
            raise UserError(
                f"too few known queries to train on: {usable} in the ranker's period have a target among their "
                f"candidates, and min_queries is {config.min_queries}. Use a longer log, or raise ranker_days."
            )
        settings = {"objective": "lambdarank", "num_leaves": config.leaves, "learning_rate": config.learning_rate}
        settings |= {"min_data_in_leaf": 100, "lambda_l2": 10, "feature_fraction": 0.7, "max_bin": 63}
        rows = {"data": np.concatenate(features), "label": np.concatenate(labels), "group": np.concatenate(sizes)}
        self._trees = grow_trees(settings, rows, config.trees, config.seed, self.threads)

    def _prepare(self, train: Training) -> Fold:
        inner = inner_fold(train, self.config.ranker_days)
        if not inner.train.events.table.num_rows:
            raise UserError("too few known queries to train on: nothing precedes the ranker's period.")
        self._retriever = Retriever(inner.train, self._quotas, self.config.half_life_days)
        last_target = int(microseconds(inner.tables["targets"]["time"]).max(initial=0))
        self._periods = {
            "history_last_event": moment(self._retriever.last_event),
            "ranker_start": inner.window.start,
            "ranker_last_target": moment(last_target),
            "test_start": train.window.start,
        }
        return inner

    def _pairs(self, inner: Fold) -> tuple[list[Floats], list[Mask], list[Ints]]:
        """Features, labels and group sizes. Targets are never added to the candidates."""
        queries = inner.queries["catalogue"]
        targets = Targets.from_table(inner.targets["logged"], queries.ids, inner.train.item_ids)
        known = np.random.default_rng(self.config.seed).permutation(np.unique(targets.query))
        known, wanted = np.sort(known[: self.config.max_queries]), _matrix(targets)
        features, labels, sizes = [], [], []
        for rows in np.array_split(known, len(known) // BLOCK + 1):
            found = self._retriever.retrieve(queries.take(rows))
            hit = (wanted[rows[:, None], found.items].toarray() > 0) & (found.items >= 0)
            keep = (found.items >= 0) & hit.any(axis=1)[:, None]
            features.append(found.features[keep])
            labels.append(hit[keep])
            sizes.append(keep.sum(axis=1)[keep.any(axis=1)])
        return features, labels, sizes

    def score(self, queries: Queries) -> Floats:
        found = self._retriever.retrieve(queries)
        listed = found.items >= 0
        scores = np.full((len(queries), queries.train.n_items), NO_OPINION)
        scores[np.nonzero(listed)[0], found.items[listed]] = self._trees.predict(found.features[listed], self.threads)
        return scores

    def state(self) -> State:
        return self._trees.state()

    def restore(self, train: Training, state: State) -> None:
        self._prepare(train)
        self._trees = Trees.restore(state)

    def diagnose(self, queries: Queries, targets: Targets, evaluation: Evaluation) -> dict[str, pa.Table]:
        source = np.full(len(targets), -1)
        retrieved = [self._retriever.retrieve(block)[:2] for block in queries.blocks(BLOCK)]
        items, sources = map(np.concatenate, zip(*retrieved, strict=True))
        hits = targets.hits(items)
        source[hits.target] = sources[hits.query, hits.rank - 1]
        rank, listed = np.full(len(targets), np.inf), targets.hits(recommend(self, queries, evaluation.depth).items)
        rank[listed.target] = listed.rank
        stages = ("hit", "not in the catalogue", "not retrieved", "ranked too low")
        misses = []
        for k in evaluation.all_k:
            reached = np.select([rank <= k, targets.item >= queries.train.n_items, source < 0], [0, 1, 2], 3)
            for stage, count in zip(stages, np.bincount(reached, minlength=len(stages)), strict=True):
                misses.append({"k": k, "stage": stage, "targets": int(count), "share": count / len(targets)})
        found_by = {"all": source >= 0} | {name: source == number for number, name in enumerate(SOURCES)}
        recall = [
            {"source": name, "targets": int(found.sum()), "recall": found.mean()} for name, found in found_by.items()
        ]
        times = pa.schema(dict.fromkeys(self._periods, pa.timestamp("us", "UTC")))
        return {
            "misses": pa.Table.from_pylist(misses),
            "candidate_recall": pa.Table.from_pylist(recall),
            "feature_importances": pa.table({"feature": FEATURES, "share_of_gain": self._trees.importances()}),
            "training_periods": pa.Table.from_pylist([self._periods], times),
        }


def _matrix(targets: Targets) -> csr_array:
    shape = (len(targets.query_ids), len(targets.item_ids))
    return csr_array((np.ones(len(targets)), (targets.query, targets.item)), shape=shape)
