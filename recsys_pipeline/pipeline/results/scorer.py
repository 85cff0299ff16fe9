"""Stored results as the statistics want them: a numerator and a weight for each query."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

import pandas as pd
import pyarrow.compute as pc

from recsys_pipeline.arrays import Mask, hash_ids, mix
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import folds
from recsys_pipeline.pipeline.results.impressions import impression_metrics
from recsys_pipeline.pipeline.results.metrics import MetricFacts
from recsys_pipeline.pipeline.results.trials import TrialFacts
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.leaderboard import Evidence, Measure, SeedGroups
from recsys_pipeline.verdict.query_values import QueryValues

HOLDOUT_SALT = 1


class Scorer(ABC):
    """One kind of variant. Whatever differs between recommenders and rankers is a method of their scorer."""

    kind: ClassVar[str]
    fitting: ClassVar[Asset[TrialFacts]]
    scoring: ClassVar[Asset[MetricFacts]]
    tests: ClassVar[Sequence[str]]  # that can judge this kind

    def __init__(self, context: Context, sealed: bool = False) -> None:
        """With `sealed`, values come from the lists, since a sealed holdout has no metrics."""
        self.context, self._sealed = context, sealed

    @abstractmethod
    def values(
        self, fold: str, test: str, variants: Sequence[Variant], objective: Objective, view: str | None = None
    ) -> QueryValues:
        """`view` names one of a dense test's weightings."""

    @abstractmethod
    def random_values(self, fold: str, like: QueryValues, objective: Objective) -> QueryValues:
        """One row: what a random order would score on the queries that count in `like`."""

    @abstractmethod
    def measure(self, objective: Objective) -> Measure:
        """What this kind is ranked by, in a study with that objective."""

    @abstractmethod
    def further_lifts(self, validation: Evidence, baseline: str, objective: Objective) -> Iterator[pd.DataFrame]:
        """On each guardrail's metric, and on revenue where there are prices."""

    def far_behind(self, test: str) -> list[str]:
        """The variants that have clearly failed to converge."""
        return []

    def segmented_test(self, fold: str, objective: Objective) -> "TargetSegmenter | None":
        """None where the values do not rest on single targets, so that items cannot part them."""
        return None

    def views(self, fold: str) -> Collection[str]:
        """The weightings of a fold's dense test."""
        return ()

    def folds(self, role: str, test: str) -> list[str]:
        """Those that are scored on this test."""
        keys = self.context.folds_with(self.scoring, role)
        keys = [key for key in keys if test in self.context.read(self.scoring, key).facts.tests]
        return keys[-1:] if keys and self._is_timeless(keys[-1], test) else keys

    def set_aside(self, folds: Sequence[str] = ()) -> dict[str, str]:
        """The variants that may have seen the test of a validation fold or one of these, with the cause and cure."""
        return {}

    def variants(self, folds: Sequence[str], aside: bool = False) -> list[Variant]:
        """Those that were fitted on all these folds and can be compared. With `aside`, those that cannot."""
        if not folds:
            return []
        fitted = [self.context.read(self.fitting, fold).facts.trials for fold in folds]
        doubted = self.set_aside(folds)
        wanted = [variant for variant in self.all_variants if (variant.id in doubted) == aside]
        return [variant for variant in wanted if all(variant.id in trials for trials in fitted)]

    def can_judge(self, fold: str, objective: Objective) -> bool:
        """An earlier fold may lack the impressions that the objective needs."""
        if not objective.is_of_impressions:
            return True
        stored = self.context.find(impression_metrics, fold)
        return bool(stored and stored.facts.variants and stored.facts.k == objective.k)

    def evidence(self, role: str, objective: Objective, aside: bool = False) -> Evidence | None:
        """None where no variant of this kind has results on every fold of that role."""
        test = objective.test or "logged"
        keys = self.folds(role, test)
        if not (variants := self.variants(keys, aside)):
            return None
        by_fold = {fold: self.values(fold, test, variants, objective) for fold in keys}
        known = {fold: values for fold, values in by_fold.items() if values.known}
        return Evidence(SeedGroups.of(variants), known) if known else None

    @cached_property
    def all_variants(self) -> list[Variant]:
        return load_variants(self.context, self.kind)

    def _is_timeless(self, fold: str, test: str) -> bool:
        """Whether the test has rows without a time, which judge every fold alike. Only the last fold then counts."""
        if test == "logged" or not self.context.study.split.has_windows:
            return False
        targets = self.context.read(folds, fold).table("targets")
        return targets.filter(pc.field("test") == test)["time"].null_count > 0

    def _for_role(self, values: QueryValues, fold: str, test: str) -> QueryValues:
        """Half of a timeless test's users are kept for the holdout, or it would be the validation data again."""
        if not (self.context.study.split.holdout and self._is_timeless(fold, test)):
            return values
        is_held_out = mix(hash_ids(values.user_ids), HOLDOUT_SALT) % 2 == 1
        return values.where(is_held_out == (self.context.window(fold).role == "holdout"))


class TargetSegmenter(NamedTuple):
    test: FoldTest
    values: Callable[[Sequence[Variant], Mask], QueryValues]  # of these variants, among these targets
