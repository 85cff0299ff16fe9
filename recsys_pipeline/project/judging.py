"""A project's results as the statistics want them: a numerator and a weight for each query."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.analysis.bootstrap import Estimates, bootstrap, by_user
from recsys_pipeline.arrays import Floats, Ids
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.impressions import auc_by_user
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.project.loading import StoredLists, load_fold, load_hits, load_predictions, load_variants
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.sql import arrow, literal, parquet, reader
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant

SCORED_BY = {"recommender": "metrics", "ranker": "ranker_metrics"}
FITTED_BY = {"recommender": "trained_variants", "ranker": "trained_rankers"}


class Part(NamedTuple):
    user_ids: Ids
    numerators: Floats
    weights: Floats


def chosen_objective(project: Project) -> Objective:
    """The study's objective, after any alignment, with its test named."""
    evaluation = project.study.evaluation
    if evaluation.objective == "aligned":
        found = project.require("alignment").details
        return Objective(**{key: found[key] for key in ("metric", "k", "iqr_coef", "test")})
    return with_test(project, evaluation.objective)


def with_test(project: Project, objective: Objective) -> Objective:
    if not (windows := project.ready("folds", "validation")):
        raise UserError("no validation fold has passed its checks yet. Materialize one first.")
    tests = [test for test in TESTS if any(test in project.require("folds", w.fold).details["tests"] for w in windows)]
    if objective.test and objective.test not in tests:
        raise UserError(f"the objective's {objective.test} test has no targets. The folds have: {', '.join(tests)}.")
    return objective.model_copy(update={"test": objective.test or tests[0]})


def pooled(rows: str, test: str | None, table: pa.Table | None = None) -> pd.DataFrame:
    """One test's full and iqr values over several folds, for the variants that have them all."""
    with reader() as db:
        if table is not None:
            db.register(rows, table)
        return arrow(
            db,
            f"""WITH own AS (FROM {rows} WHERE test = {literal(test or "logged")} AND view IN ('full', 'iqr'))
            SELECT variant, metric, k, iqr_coef, round(sum(value * weight) / sum(weight), 13) AS value,
                round(avg(test_share), 13) AS test_share
            FROM own GROUP BY ALL HAVING count(*) = (SELECT count(DISTINCT fold) FROM own) ORDER BY ALL""",
        ).to_pandas()


def offline_values(project: Project, test: str | None) -> pd.DataFrame:
    """`pooled`, over the validation folds."""
    if not (windows := project.ready("metrics", "validation")):
        raise UserError("no validation fold has metrics yet. Materialize one first.")
    return pooled(parquet(project.store.paths([project.require("metrics", w.fold) for w in windows], "metrics")), test)


class Judge:
    """One kind of variant. Recommenders are judged by the objective, and rankers by uauc."""

    def __init__(self, project: Project, kind: str) -> None:
        self.project, self.kind = project, kind
        self._tests: dict[tuple[str, str], tuple[FoldTest, dict[str, Hits]]] = {}

    def folds(self, role: str, test: str) -> list[str]:
        """Those that are scored on this test."""
        asset = SCORED_BY[self.kind]
        keys = [window.fold for window in self.project.ready(asset, role)]
        return [key for key in keys if test in self.project.require(asset, key).details["tests"]]

    def variants(self, folds: Sequence[str]) -> list[Variant]:
        """Those that were fitted on all these folds."""
        fitted = [self.project.require(FITTED_BY[self.kind], fold).details["trials"] for fold in folds]
        return [variant for variant in self._all if fitted and all(variant.id in own for own in fitted)]

    def test(self, fold: str, name: str) -> tuple[FoldTest, dict[str, Hits]]:
        if (fold, name) not in self._tests:
            test = FoldTest(load_fold(self.project, fold), name, self.project.study.evaluation)
            if self.project.store.manifest("metrics", fold):
                hits = load_hits(self.project, fold, name)
            else:  # a sealed holdout, whose power is checked
                lists, targets = StoredLists(self.project, test.fold), test.targets
                hits = {own: targets.hits(lists.read(own, name, targets.item_ids)) for own in lists.variants}
            self._tests[fold, name] = test, hits
        return self._tests[fold, name]

    def part(
        self, fold: str, test: str, variants: Sequence[Variant], objective: Objective, view: str | None = None
    ) -> Part:
        if self.kind == "ranker":
            labels, chances = load_predictions(self.project, fold)
            return uauc_part(labels, [chances[variant.id]["chance"].to_numpy() for variant in variants], test)
        own, hits = self.test(fold, test)
        return Part(own.user_ids, *own.per_query([hits[variant.id] for variant in variants], objective, view))

    def estimates(self, parts: Sequence[Part]) -> Estimates:
        return bootstrap(*by_user(parts), seed=self.project.study.verdict.seed)

    @cached_property
    def _all(self) -> list[Variant]:
        return load_variants(self.project, self.kind) if self.project.store.manifest("variants", ALL) else []


def uauc_part(labels: pa.Table, chances: Sequence[Floats], test: str) -> Part:
    rows = pc.equal(labels["part"], test).to_numpy()
    users = labels["user_id"].filter(rows).combine_chunks().dictionary_encode()
    user, label = users.indices.to_numpy(), labels["label"].to_numpy()[rows]
    each = [auc_by_user(user, label, own[rows], len(users.dictionary)) for own in chances]
    return Part(users.dictionary, np.vstack([own.numerators for own in each]), each[0].weights)
