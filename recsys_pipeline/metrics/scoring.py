"""The whole grid of metrics for one test. Studies and `recsys evaluate` both come through here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Ints
from recsys_pipeline.metrics.beyond import Catalogue, TopLists, short_list_share
from recsys_pipeline.metrics.engine import METRICS_SCHEMA, hit_metrics, in_threads
from recsys_pipeline.metrics.exposure import slot_shares
from recsys_pipeline.metrics.measured import Measured
from recsys_pipeline.metrics.metric import ListMetric, Metric
from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.metrics.target_views import Test
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.metrics.view_registry import all_views
from recsys_pipeline.metrics.views import Debiaser, View
from recsys_pipeline.study.evaluation import Evaluation

SAMPLED_QUERIES, SAMPLED_PLACES = 500, 20


@dataclass(frozen=True)
class Scores:
    metrics: pa.Table
    hits: dict[str, Hits]
    warnings: list[str]
    tops: dict[str, Ints]  # the top of each variant's lists for a sample of the queries, to tell which are alike


def standard_views(debiaser: Debiaser, evaluation: Evaluation) -> Iterator[View]:
    """Those that need no fold."""
    return all_views(Test(debiaser, evaluation))


def score_test(
    debiaser: Debiaser,
    variants: Sequence[str],
    lists_of: Callable[[str], Ints],
    catalogue: Catalogue,
    evaluation: Evaluation,
    views: Iterable[View],
    *,
    fold: str,
    test: str,
    metrics: Mapping[str, Metric] = METRICS,
) -> Scores:
    """Lists are fetched one variant at a time and dropped; only their hits are kept."""
    targets, ks = debiaser.targets, evaluation.all_k
    reference = (
        lists_of(evaluation.intersection) if evaluation.intersection and evaluation.intersection in variants else None
    )

    def read(variant: str) -> tuple[Hits, pa.Table, float, Ints]:
        lists = lists_of(variant)
        hits = targets.hits(lists)
        rows = [
            {"view": "full", "metric": metric, "k": k, "value": value, "queries": n, "weight": n, "test_share": 1.0}
            for metric, k, (value, n) in list_metrics(TopLists(lists, hits, targets, catalogue, ks, reference), metrics)
        ]
        if catalogue.groups is not None:
            shared = {"view": "popularity_group", "metric": "slot_share", "queries": len(lists), "weight": len(lists)}
            rows += [
                shared | {"k": k, "value": share, "level": group}
                for k in ks
                for group, share in enumerate(slot_shares(lists, catalogue.groups, k), 1)
            ]
        rows = [row | {"fold": fold, "variant": variant, "test": test} for row in rows]
        return (
            hits,
            pa.Table.from_pylist(rows, METRICS_SCHEMA),
            short_list_share(lists, hits, targets, ks[-1]),
            _sample(lists, evaluation.stated_objective.k),
        )

    results = in_threads(read, variants)
    hits = {variant: result[0] for variant, result in zip(variants, results, strict=True)}
    accuracy = hit_metrics(targets, hits, views, ks, fold=fold, test=test, metrics=metrics)
    # A random test is flat by design. Without each fold's counts, its warning is shown once for all folds.
    warnings = debiaser.warnings(evaluation.all_iqr_coefs, with_counts=test != "random")
    if short := max((result[2] for result in results), default=0):
        warnings.append(
            f"Up to {short:.1%} of lists are too short to hold {ks[-1]} misses, so pauc and pap may be low."
        )
    tops = {variant: result[3] for variant, result in zip(variants, results, strict=True)}
    return Scores(pa.concat_tables([accuracy, *(result[1] for result in results)]), hits, warnings, tops)


def list_metrics(top: TopLists, metrics: Mapping[str, Metric] = METRICS) -> Iterator[tuple[str, int, Measured]]:
    """Each metric that describes lists at each k, where it can be computed."""
    for name, metric in metrics.items():
        for k in top.ks:
            if isinstance(metric, ListMetric) and (found := metric.measure(top, k)):
                yield name, k, found


def _sample(lists: Ints, k: int) -> Ints:
    places = min(k, SAMPLED_PLACES)
    top = lists[:: max(1, -(-len(lists) // SAMPLED_QUERIES)), :places]
    return np.pad(top, [(0, 0), (0, places - top.shape[1])], constant_values=-1)
