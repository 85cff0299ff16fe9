"""The scorers of recommenders and of rankers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import pandas as pd

from recsys_pipeline.arrays import Ids, Mask
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.beyond import TopLists
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.metrics.metric import ListMetric
from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.impressions import load_sums
from recsys_pipeline.pipeline.results.leaderboard import leaderboard
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.pipeline.results.metrics import load_hits, metrics, offline_values, ranker_metrics, set_aside
from recsys_pipeline.pipeline.results.own_metrics import (
    described_metrics,
    load_test,
)
from recsys_pipeline.pipeline.results.scorer import Scorer, TargetSegmenter
from recsys_pipeline.pipeline.results.trials import load_predictions, trained_rankers, trained_variants
from recsys_pipeline.pipeline.results.variants import resolved_evaluation
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.guardrails import hit_metric_lifts, list_metric_lifts
from recsys_pipeline.verdict.leaderboard import Evidence, Measure
from recsys_pipeline.verdict.query_values import QueryValues, uauc_values
from recsys_pipeline.verdict.tradeoffs import convergence


class ListScorer(Scorer):
    """Recommenders, by the study's objective."""

    kind, fitting, scoring, tests = "recommender", trained_variants, metrics, TESTS

    def __init__(self, context: Context, sealed: bool = False) -> None:
        super().__init__(context, sealed)
        self._tests: dict[tuple[str, str], tuple[FoldTest, dict[str, Hits]]] = {}

    def test(self, fold: str, name: str) -> tuple[FoldTest, dict[str, Hits]]:
        if (fold, name) not in self._tests:
            test = load_test(self.context, load_fold(self.context, fold), name)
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
        fold_test, hits = self.test(fold, test)
        if objective.view and objective.is_of_impressions and not self._sealed:
            sums = load_sums(self.context, fold, [variant.id for variant in variants])
            return QueryValues(fold_test.user_ids, *IMPRESSION_VIEWS[objective.view].per_query(sums))
        per_query = fold_test.per_query([hits[variant.id] for variant in variants], objective, view, among)
        return self._for_role(QueryValues(fold_test.user_ids, *per_query), fold, test)

    def random_values(self, fold: str, like: QueryValues, objective: Objective) -> QueryValues:
        fold_test, _ = self.test(fold, objective.test or "logged")
        draws = fold_test.per_query(fold_test.random_hits(objective.k), objective).numerators
        return like._replace(numerators=draws.mean(axis=0, keepdims=True)).where(like.weights > 0)

    def measure(self, objective: Objective) -> Measure:
        return Measure.of_lists(objective)

    def further_lifts(self, validation: Evidence, baseline: str, objective: Objective) -> Iterator[pd.DataFrame]:
        context, test, k = self.context, objective.test or "logged", objective.k
        settings = context.study.verdict
        has_prices = all(self.test(fold, test)[0].targets.revenue is not None for fold in validation.folds)
        evidence_by = partial(self.evidence, "validation")
        known = described_metrics(context).with_built_in
        yield from hit_metric_lifts(settings, has_prices, objective, baseline, evidence_by, known)
        if not (of_lists := [metric for metric in settings.guardrails if isinstance(known[metric], ListMetric)]):
            return
        variants = self.variants(self.folds("validation", test))
        by_fold = (self._top_lists(fold, test, variants, k, of_lists) for fold in validation.folds)
        rows = list_metric_lifts(of_lists, k, validation.groups, baseline, by_fold)
        if missing := [metric for metric in of_lists if metric not in set(rows.get("metric", []))]:
            raise UserError(
                f"{context.study_path}: verdict.guardrails names {missing[0]}, which has no value in this study. "
                "Remove it, or give what it needs, such as items.columns.categories for diversity."
            )
        yield rows.assign(k=k)

    def set_aside(self, folds: Sequence[str] = ()) -> dict[str, str]:
        return set_aside(self.context, folds)

    def far_behind(self, test: str) -> list[str]:
        if not self.folds("validation", test):
            return []
        found = convergence(offline_values(self.context, test), self.context.study.verdict.converged_share)
        return list(found.variant[~found.converged])

    def segmented_test(self, fold: str, objective: Objective) -> TargetSegmenter | None:
        if objective.is_of_impressions:
            return None
        test = objective.test or "logged"
        return TargetSegmenter(
            self.test(fold, test)[0], lambda variants, among: self.values(fold, test, variants, objective, among=among)
        )

    def views(self, fold: str) -> Collection[str]:
        return self.test(fold, "dense")[0].weightings

    def _top_lists(
        self, fold: str, test: str, variants: Sequence[Variant], k: int, names: Sequence[str]
    ) -> tuple[Ids, Callable[[int], TopLists], list[ListMetric]]:
        fold_test, hits = self.test(fold, test)
        read = partial(load_lists(self.context, fold_test.fold).read, test=test, item_ids=fold_test.targets.item_ids)
        named = resolved_evaluation(self.context).intersection
        reference = read(named) if named in hits else None

        def top_of(row: int) -> TopLists:
            variant = variants[row].id
            return TopLists(read(variant), hits[variant], fold_test.targets, fold_test.catalogue, [k], reference)

        return fold_test.user_ids, top_of, [fold_test.own.list_metric(name) for name in names]


class RankerScorer(Scorer):
    """Rankers, by uauc on the impressions that they have not trained on."""

    kind, fitting, scoring, tests = "ranker", trained_rankers, ranker_metrics, ("logged", "random")

    def values(
        self, fold: str, test: str, variants: Sequence[Variant], objective: Objective, view: str | None = None
    ) -> QueryValues:
        labels, chances = load_predictions(self.context, fold)
        values = uauc_values(labels, [chances[variant.id]["chance"].to_numpy() for variant in variants], test)
        return self._for_role(values, fold, test)

    def random_values(self, fold: str, like: QueryValues, objective: Objective) -> QueryValues:
        return like._replace(numerators=like.weights[None] / 2)

    def measure(self, objective: Objective) -> Measure:
        return Measure(objective.on_full_test, "uauc", "uauc", None)

    def further_lifts(self, validation: Evidence, baseline: str, objective: Objective) -> Iterator[pd.DataFrame]:
        if self.context.study.verdict.guardrails:
            mistake = "verdict.guardrails judge lists, and rankers make none. Remove them."
            raise UserError(f"{self.context.study_path}: {mistake}")
        return iter(())


SCORERS: dict[str, type[Scorer]] = {scorer.kind: scorer for scorer in (ListScorer, RankerScorer)}


def leading_scorer(context: Context) -> Scorer:
    """Of the kind that the verdict is about: recommenders, unless the study has only rankers."""
    return SCORERS[context.read(leaderboard).facts.kind](context)
