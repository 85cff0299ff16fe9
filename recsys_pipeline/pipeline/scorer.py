"""Stored results as the statistics want them: a numerator and a weight for each query."""

from collections.abc import Sequence
from functools import cached_property

import pyarrow.compute as pc

from recsys_pipeline.arrays import Mask, hash_ids, mix
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.stages.folds import folds, load_fold
from recsys_pipeline.pipeline.stages.impressions import impression_metrics, load_sums
from recsys_pipeline.pipeline.stages.metrics import load_hits, metrics
from recsys_pipeline.pipeline.stages.rankers import load_predictions, ranker_metrics, trained_rankers
from recsys_pipeline.pipeline.stages.recommenders import load_lists, trained_variants
from recsys_pipeline.pipeline.stages.search import load_variants
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.leaderboard import Evidence, SeedGroups
from recsys_pipeline.verdict.query_values import QueryValues, uauc_values

KINDS = ("recommender", "ranker")
HOLDOUT_SALT = 1


class Scorer:
    """One kind of variant. Recommenders are scored by the objective, and rankers by uauc.

    With `sealed`, hits come from the lists, since a sealed holdout has no metrics.
    """

    def __init__(self, context: Context, kind: str, sealed: bool = False) -> None:
        self.context, self.kind, self._sealed = context, kind, sealed
        self.fitting = trained_rankers if kind == "ranker" else trained_variants
        self.scoring = ranker_metrics if kind == "ranker" else metrics
        self._tests: dict[tuple[str, str], tuple[FoldTest, dict[str, Hits]]] = {}

    def folds(self, role: str, test: str) -> list[str]:
        """Those that are scored on this test."""
        keys = self.context.folds_with(self.scoring, role)
        keys = [key for key in keys if test in self.context.read(self.scoring, key).facts.tests]
        return keys[-1:] if keys and self._is_timeless(keys[-1], test) else keys

    def variants(self, folds: Sequence[str]) -> list[Variant]:
        """Those that were fitted on all these folds."""
        if not folds:
            return []
        fitted = [self.context.read(self.fitting, fold).facts.trials for fold in folds]
        return [variant for variant in self._all_variants if all(variant.id in trials for trials in fitted)]

    def test(self, fold: str, name: str) -> tuple[FoldTest, dict[str, Hits]]:
        if (fold, name) not in self._tests:
            test = FoldTest(load_fold(self.context, fold), name, self.context.study.evaluation)
            if self._sealed:
                lists, targets = load_lists(self.context, test.fold), test.targets
                hits = {
                    variant: targets.hits(lists.read(variant, name, targets.item_ids)) for variant in lists.variants
                }
            else:
                hits = load_hits(self.context, fold, name)
            self._tests[fold, name] = test, hits
        return self._tests[fold, name]

    def values(
        self,
        fold: str,
        test: str,
        variants: Sequence[Variant],
        objective: Objective,
        view: str | None = None,
        among: Mask | None = None,
    ) -> QueryValues:
        """See `FoldTest.per_query`."""
        if self.kind == "ranker":
            labels, chances = load_predictions(self.context, fold)
            values = uauc_values(labels, [chances[variant.id]["chance"].to_numpy() for variant in variants], test)
            return self._for_role(values, fold, test)
        fold_test, hits = self.test(fold, test)
        if objective.view and objective.is_of_impressions and not self._sealed:
            sums = load_sums(self.context, fold, [variant.id for variant in variants])
            return QueryValues(fold_test.user_ids, *IMPRESSION_VIEWS[objective.view].per_query(sums))
        per_query = fold_test.per_query([hits[variant.id] for variant in variants], objective, view, among)
        return self._for_role(QueryValues(fold_test.user_ids, *per_query), fold, test)

    def can_judge(self, fold: str, objective: Objective) -> bool:
        """An earlier fold may lack the impressions that the objective needs."""
        if not objective.is_of_impressions:
            return True
        stored = self.context.find(impression_metrics, fold)
        return bool(stored and stored.facts.variants and stored.facts.k == objective.k)

    def evidence(self, role: str, objective: Objective) -> Evidence | None:
        """None where no variant of this kind has results on every fold of that role."""
        test = objective.test or "logged"
        keys = self.folds(role, test)
        if not (variants := self.variants(keys)):
            return None
        by_fold = {fold: self.values(fold, test, variants, objective) for fold in keys}
        known = {fold: values for fold, values in by_fold.items() if values.known}
        return Evidence(SeedGroups.of(variants), known) if known else None

    def random_values(self, fold: str, like: QueryValues, objective: Objective) -> QueryValues:
        """One row: what a random order would score on the queries that count in `like`."""
        if self.kind == "ranker":
            return like._replace(numerators=like.weights[None] / 2)
        fold_test, _ = self.test(fold, objective.test or "logged")
        draws = fold_test.per_query(fold_test.random_hits(objective.k), objective).numerators
        return like._replace(numerators=draws.mean(axis=0, keepdims=True)).where(like.weights > 0)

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

    @cached_property
    def _all_variants(self) -> list[Variant]:
        return load_variants(self.context, self.kind)
