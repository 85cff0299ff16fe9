"""Stored results as the statistics want them: a numerator and a weight for each query."""

from collections.abc import Sequence
from functools import cached_property

from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.metrics import load_hits, metrics
from recsys_pipeline.pipeline.stages.rankers import load_predictions, ranker_metrics, trained_rankers
from recsys_pipeline.pipeline.stages.recommenders import load_lists, trained_variants
from recsys_pipeline.pipeline.stages.search import load_variants
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.query_values import QueryValues, uauc_values

KINDS = ("recommender", "ranker")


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
        return [key for key in keys if test in self.context.read(self.scoring, key).facts.tests]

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
        self, fold: str, test: str, variants: Sequence[Variant], objective: Objective, view: str | None = None
    ) -> QueryValues:
        if self.kind == "ranker":
            labels, chances = load_predictions(self.context, fold)
            return uauc_values(labels, [chances[variant.id]["chance"].to_numpy() for variant in variants], test)
        fold_test, hits = self.test(fold, test)
        per_query = fold_test.per_query([hits[variant.id] for variant in variants], objective, view)
        return QueryValues(fold_test.user_ids, *per_query)

    @cached_property
    def _all_variants(self) -> list[Variant]:
        return load_variants(self.context, self.kind)
