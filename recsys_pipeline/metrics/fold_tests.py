"""A fold's tests, with the views that its training data and protocol allow."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ids, Ints, Mask, positions
from recsys_pipeline.metrics import exposure
from recsys_pipeline.metrics.beyond import Catalogue
from recsys_pipeline.metrics.chance import random_hits
from recsys_pipeline.metrics.diversity import category_matrix
from recsys_pipeline.metrics.engine import METRICS_SCHEMA, PerQuery, metric_rows, per_query
from recsys_pipeline.metrics.own.definitions import OwnMetrics
from recsys_pipeline.metrics.scoring import Scores, score_test
from recsys_pipeline.metrics.target_views import Test
from recsys_pipeline.metrics.targets import Hits, Targets
from recsys_pipeline.metrics.view_registry import all_views
from recsys_pipeline.metrics.views import Debiaser, full_view, strata_of
from recsys_pipeline.splits.fold import Fold, pool_of
from recsys_pipeline.study.evaluation import Evaluation, Objective


class FoldTest:
    def __init__(self, fold: Fold, name: str, evaluation: Evaluation, own: OwnMetrics | None = None) -> None:
        self.fold, self.name, self.evaluation, self.own = fold, name, evaluation, own or OwnMetrics()
        self.queries = fold.queries[pool_of(name)]
        targets = Targets.from_table(fold.targets[name], self.queries.ids, fold.train.item_ids)
        # A random or dense test shows all items alike, so popularity has given none an advantage to allow for.
        self.targets = replace(targets, popularity=fold.train.popularity * (name == "logged"))

    @cached_property
    def user_ids(self) -> Ids:
        """Whose each query is."""
        queries = self.fold.tables["queries"]
        rows = positions(self.queries.ids, queries["query_id"].combine_chunks())
        return queries["user_id"].combine_chunks().take(rows)

    @cached_property
    def debiaser(self) -> Debiaser:
        items, strata = self.fold.train.items, self.evaluation.strata
        if strata is None:
            return Debiaser(self.targets)
        column = f"extra_{strata}" if f"extra_{strata}" in items.column_names else "categories"
        return Debiaser(self.targets, strata_of(items[column], len(self.targets.item_ids)))

    def per_query(
        self, hits: Sequence[Hits], objective: Objective, view: str | None = None, among: Mask | None = None
    ) -> PerQuery:
        """The objective, `among` some targets if given. Or else recall at its k in one of `weightings`."""
        if view:
            return exposure.weighted_recall(self.targets, hits, self.weightings[view], objective.k)
        coef = objective.iqr_coef
        counted = full_view(self.targets) if coef is None else self.debiaser.exact(coef)
        if among is not None:
            counted = replace(counted, keep=counted.keep * among)
        return per_query(self.targets, hits, counted, self.own.hit_metric(objective.metric), objective.k)

    def random_hits(self, k: int) -> list[Hits]:
        """Of random lists that follow the fold's rules."""
        queries, n_items = self.queries, self.fold.train.n_items
        choices = np.full(len(queries), n_items)
        if queries.candidates is not None:
            choices[:] = np.diff(queries.candidates.indptr)
        elif not self.fold.split.allows_repeats:
            choices -= np.diff(queries.seen.indptr)
        return random_hits(self.targets, choices, k, listable=self.targets.item < n_items)

    @cached_property
    def catalogue(self) -> Catalogue:
        train = self.fold.train
        return Catalogue(
            train.popularity,
            int(np.count_nonzero(np.diff(train.positives.indptr))),
            category_matrix(train.items["categories"]),
            exposure.popularity_groups(train.exposure),
            train.newest(self.fold.new_for_days) if self.fold.new_for_days else None,
        )

    def score(self, variants: Sequence[str], lists_of: Callable[[str], Ints]) -> Scores:
        labels = {"fold": self.fold.window.fold, "test": self.name}
        views = all_views(Test(self.debiaser, self.evaluation, self.fold, self.name))
        scores = score_test(
            self.debiaser,
            variants,
            lists_of,
            self.catalogue,
            self.evaluation,
            views,
            **labels,
            metrics=self.own.measurable,
        )
        rows = [scores.metrics, *self._weighted_rows(scores.hits, labels)]
        return replace(scores, metrics=pa.concat_tables(rows))

    @cached_property
    def weightings(self) -> dict[str, list[Floats]]:
        """The views that make a dense test see what a logged one would."""
        if self.name != "dense":
            return {}
        train, targets = self.fold.train, self.targets
        events, user = train.events, self.queries.user[targets.query]
        item = events.column("item")
        shape = (train.n_users + 1, train.n_items)  # the last row is for users without training events
        by_user = csr_array((np.ones((item >= 0).sum()), (events.owner[item >= 0], item[item >= 0])), shape=shape)
        weightings = {"exposure_weighted": [train.exposure[targets.item] - by_user[user, targets.item]]}
        if (shown := self.fold.tables["_shown"]).num_rows:
            partners = shown["user_id"].combine_chunks().dictionary_encode()
            entries = (np.ones(shown.num_rows), (partners.indices.to_numpy(), shown["item"].to_numpy()))
            matrix = csr_array(entries, shape=(len(partners.dictionary), train.n_items))
            weightings["borrowed_exposure"] = [*exposure.borrowed_weights(targets, matrix, self.evaluation.sample_seed)]
        return {view: weights for view, weights in weightings.items() if np.any(weights)}

    def _weighted_rows(self, hits: Mapping[str, Hits], labels: Mapping[str, str]) -> Iterator[pa.Table]:
        for view, weightings in self.weightings.items():
            for k in self.evaluation.all_k:
                numerators, weights = exposure.weighted_recall(self.targets, list(hits.values()), weightings, k)
                yield metric_rows(
                    **labels,
                    variant=list(hits),
                    view=view,
                    metric="recall",
                    k=k,
                    value=numerators.sum(axis=1) / weights.sum(),
                    queries=np.count_nonzero(weights),
                    weight=weights.sum(),
                    test_share=np.mean(np.greater(weightings, 0)),
                )


def score_fold(
    fold: Fold,
    variants: Sequence[str],
    lists_of: Callable[..., Ints],
    evaluation: Evaluation,
    own_of: Callable[[str], OwnMetrics],
) -> tuple[pa.Table, dict[str, Scores]]:
    """The fold's metric table, and each test's scores.

    `lists_of` takes a variant, `test` and `item_ids`. `own_of` gives the user's own metrics on a test.
    """
    scores = {}
    for name in fold.targets if variants else ():
        test = FoldTest(fold, name, evaluation, own_of(name))
        scores[name] = test.score(variants, partial(lists_of, test=name, item_ids=test.targets.item_ids))
    table = pa.concat_tables([METRICS_SCHEMA.empty_table(), *(found.metrics for found in scores.values())])
    if len(scores) < 2:
        return table, scores
    # The first test takes the shares of the second, and all others those of the first.
    first, *others = scores
    mixed = [
        exposure.reweighted(table, first, others[0]),
        *(exposure.reweighted(table, test, first) for test in others),
    ]
    return pa.concat_tables([table, *mixed]), scores
