"""The one metric engine: hits and views in, the `metrics` table or per-query values out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numba import config

from recsys_pipeline.arrays import Floats
from recsys_pipeline.metrics.kernels import add_credit, summarise
from recsys_pipeline.metrics.targets import Hits, Targets
from recsys_pipeline.metrics.views import View
from recsys_pipeline.study.evaluation import HIT_METRICS

T = TypeVar("T")
R = TypeVar("R")

METRICS_SCHEMA = pa.schema(
    [
        ("fold", pa.string()),
        ("variant", pa.string()),
        ("test", pa.string()),
        ("view", pa.string()),
        ("iqr_coef", pa.float64()),
        ("metric", pa.string()),
        ("k", pa.int32()),
        ("value", pa.float64()),
        ("queries", pa.int64()),
        ("test_share", pa.float64()),
        ("weight", pa.float64()),  # the denominator; folds pool as sum(value * weight) / sum(weight)
        ("level", pa.float64()),
    ]
)


class PerQuery(NamedTuple):
    """A metric's value is the sum of a variant's numerators over the sum of the weights."""

    numerators: Floats  # variants by queries
    weights: Floats  # 0 for a query that is unknown in the view


def in_threads(work: Callable[[T], R], jobs: Iterable[T]) -> list[R]:
    """The kernels release the GIL, so threads use every core."""
    with ThreadPoolExecutor(config.NUMBA_NUM_THREADS) as pool:  # type: ignore[attr-defined]
        return list(pool.map(work, jobs))


def metric_rows(**columns: object) -> pa.Table:
    """Rows of the `metrics` table. A single value fills its column, and a column left out is null."""
    length = max(
        (len(given) for given in columns.values() if isinstance(given, list | np.ndarray | pa.Array)), default=1
    )
    filled = [
        pa.array(given, field.type)
        if isinstance(given := columns.get(field.name), list | np.ndarray | pa.Array)
        else pa.repeat(pa.scalar(given, field.type), length)
        for field in METRICS_SCHEMA
    ]
    return pa.Table.from_arrays(filled, schema=METRICS_SCHEMA)


def totals(targets: Targets, hits: Sequence[Hits], view: View, ks: Sequence[int]) -> tuple[Floats, Floats]:
    """The summed numerators as [variant, k, metric], and each query's weight. `ks` must ascend."""
    summary, cutoffs = summarise(targets.offsets, view.keep), np.asarray(ks, np.int64)
    sums = np.zeros((len(hits), 1, len(ks), len(HIT_METRICS)))
    for own, out in zip(hits, sums, strict=True):
        add_credit(tuple(own), targets.offsets, view.keep, summary, cutoffs, out)  # type: ignore[arg-type]
    return sums[:, 0], summary[0]


def hit_metrics(
    targets: Targets, hits: Mapping[str, Hits], views: Iterable[View], ks: Sequence[int], *, fold: str, test: str
) -> pa.Table:
    """Every hit metric, for every variant, k and view. A view that leaves no known query has no rows."""
    ks = sorted(set(ks))
    variant, k, metric = np.indices((len(hits), len(ks), len(HIT_METRICS))).reshape(3, -1)
    labels = {
        "variant": pa.array(list(hits), pa.string()).take(variant),
        "k": np.asarray(ks)[k],
        "metric": pa.array(HIT_METRICS).take(metric),
    }

    def rows(view: View) -> pa.Table:
        if not hits or not view.keep.any():
            return METRICS_SCHEMA.empty_table()
        sums, weights = totals(targets, list(hits.values()), view, ks)
        return metric_rows(
            **labels,
            fold=fold,
            test=test,
            view=view.name,
            iqr_coef=view.iqr_coef,
            level=view.level,
            value=sums.ravel() / weights.sum(),
            queries=np.count_nonzero(weights),
            weight=weights.sum(),
            test_share=view.keep.mean(),
        )

    return pa.concat_tables([METRICS_SCHEMA.empty_table(), *in_threads(rows, views)])


def per_query(targets: Targets, hits: Sequence[Hits], view: View, metric: str, k: int) -> PerQuery:
    """One metric for each variant and query: the pairs that statistics resample."""
    summary, cutoffs = summarise(targets.offsets, view.keep), np.array([k], np.int64)
    numerators = np.empty((len(hits), len(targets.query_ids)))
    for own, row in zip(hits, numerators, strict=True):
        out = np.zeros((len(row), 1, len(HIT_METRICS)))
        add_credit(tuple(own), targets.offsets, view.keep, summary, cutoffs, out)  # type: ignore[arg-type]
        row[:] = out[:, 0, HIT_METRICS.index(metric)]
    return PerQuery(numerators, summary[0])
