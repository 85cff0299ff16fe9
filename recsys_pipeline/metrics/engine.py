"""The one metric engine: hits and views in, the `metrics` table or per-query values out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numba import config
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.credits import target_credits
from recsys_pipeline.metrics.kernels import COLUMNS, add_credit, summarise
from recsys_pipeline.metrics.metric import CompiledMetric, CreditMetric
from recsys_pipeline.metrics.registry import HIT_METRICS
from recsys_pipeline.metrics.targets import Hits, Targets
from recsys_pipeline.metrics.views import View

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


class Totals:
    """Sums some metrics' numerators over all queries, for the same variants in one view after another."""

    def __init__(self, targets: Targets, hits: Sequence[Hits], metrics: Sequence[str], ks: Sequence[int]) -> None:
        """`ks` must ascend."""
        self._targets, self._hits, self._ks = targets, hits, ks
        self._metrics = [HIT_METRICS[name] for name in metrics]
        self._credited = [metric for metric in self._metrics if isinstance(metric, CreditMetric)]
        self._hit_targets = [_hit_matrix(hits, len(targets), k) for k in ks] if self._credited else []

    def of(self, view: View) -> tuple[Floats, Floats]:
        """The sums as [variant, k, metric], and each query's weight."""
        targets, cutoffs = self._targets, np.asarray(self._ks, np.int64)
        summary = summarise(targets.offsets, view.keep)
        compiled = np.zeros((len(self._hits), 1, len(cutoffs), COLUMNS))
        for found, out in zip(self._hits, compiled, strict=True):
            add_credit(tuple(found), targets.offsets, view.keep, summary, cutoffs, out)  # type: ignore[arg-type]
        sums = {m.name: compiled[:, 0, :, m.column] for m in self._metrics if isinstance(m, CompiledMetric)}
        if self._credited:
            credits = target_credits(self._credited, targets, view.keep, self._ks)
            earned = np.stack([matrix @ credits[:, at] for at, matrix in enumerate(self._hit_targets)], axis=1)
            sums |= {metric.name: earned[:, :, at] for at, metric in enumerate(self._credited)}
        return np.stack([sums[metric.name] for metric in self._metrics], axis=2), summary[0]


def _hit_matrix(hits: Sequence[Hits], n_targets: int, k: int) -> csr_array:
    """Variants by targets: 1 for a hit in the top k."""
    rows = [found.target[found.rank <= k] for found in hits]
    offsets = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(offsets[-1]), np.concatenate(rows), offsets), shape=(len(hits), n_targets))


def hit_metrics(
    targets: Targets, hits: Mapping[str, Hits], views: Iterable[View], ks: Sequence[int], *, fold: str, test: str
) -> pa.Table:
    """Every hit metric, for every variant, k and view. A view that leaves no known query has no rows."""
    if not hits:
        return METRICS_SCHEMA.empty_table()
    ks, names = sorted(set(ks)), [name for name, metric in HIT_METRICS.items() if metric.applies(targets)]
    totals = Totals(targets, list(hits.values()), names, ks)
    variant, k, metric = np.indices((len(hits), len(ks), len(names))).reshape(3, -1)
    labels = {
        "variant": pa.array(list(hits), pa.string()).take(variant),
        "k": np.asarray(ks)[k],
        "metric": pa.array(names).take(metric),
    }

    def rows(view: View) -> pa.Table:
        if not view.keep.any():
            return METRICS_SCHEMA.empty_table()
        sums, weights = totals.of(view)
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
    definition, n_queries = HIT_METRICS[metric], len(targets.query_ids)
    if not definition.applies(targets):
        raise UserError(f"{metric} needs prices. Name log.columns.revenue or items.columns.price.")
    summary, cutoffs = summarise(targets.offsets, view.keep), np.array([k], np.int64)
    numerators = np.empty((len(hits), n_queries))
    if isinstance(definition, CreditMetric):
        credits = target_credits([definition], targets, view.keep, [k]).ravel()
        for found, row in zip(hits, numerators, strict=True):
            row[:] = np.bincount(found.query, credits[found.target] * (found.rank <= k), n_queries)
        return PerQuery(numerators, summary[0])
    assert isinstance(definition, CompiledMetric)
    for found, row in zip(hits, numerators, strict=True):
        out = np.zeros((n_queries, 1, COLUMNS))
        add_credit(tuple(found), targets.offsets, view.keep, summary, cutoffs, out)  # type: ignore[arg-type]
        row[:] = out[:, 0, definition.column]
    return PerQuery(numerators, summary[0])
