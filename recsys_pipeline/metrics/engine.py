"""The one metric engine: hits and views in, the `metrics` table or per-query values out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
from numba import config

from recsys_pipeline.arrays import Floats
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.deep_hits import add_deep_credit, with_deep_credit
from recsys_pipeline.metrics.kernels import COLUMNS, PAP, PAUC, add_credit, count_credits, query_weights
from recsys_pipeline.metrics.metric import CompiledMetric, CreditMetric, HitMetric, Metric
from recsys_pipeline.metrics.registry import HIT_METRICS
from recsys_pipeline.metrics.targets import AllHits, Hits, Targets, merge_hits
from recsys_pipeline.metrics.views import View

T = TypeVar("T")
R = TypeVar("R")
Named: TypeAlias = str | HitMetric  # a built-in metric may be given by its name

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


def _definition(metric: Named) -> HitMetric:
    return HIT_METRICS[metric] if isinstance(metric, str) else metric


class Totals:
    """Sums some metrics' numerators over all queries, for the same variants in one view after another."""

    def __init__(self, targets: Targets, hits: Sequence[Hits], metrics: Sequence[Named], ks: Sequence[int]) -> None:
        """`ks` must ascend."""
        self._grid = _Grid(targets, metrics, ks)
        self._hits, self._n_variants = self._grid.relevant(hits), len(hits)

    def of(self, view: View) -> tuple[Floats, Floats]:
        """The sums as [variant, k, metric], and each query's weight."""
        return self._grid.sums(*self._hits, view, self._n_variants), query_weights(self._grid.offsets, view.keep)


class _Grid:
    """Some metrics at some k, laid out as the kernels want them."""

    def __init__(self, targets: Targets, metrics: Sequence[Named], ks: Sequence[int]) -> None:
        self.offsets, self._ks = targets.offsets, np.asarray(ks, np.int64)
        wanted = list(map(_definition, metrics))
        credited = [metric for metric in wanted if isinstance(metric, CreditMetric)]
        credited.sort(key=lambda metric: metric.per_hit is None)  # the kernel takes those that depend on n first
        self._columns = [
            metric.column if isinstance(metric, CompiledMetric) else COLUMNS + credited.index(metric)  # type: ignore[arg-type]
            for metric in wanted
        ]
        counts = np.maximum(np.arange(np.diff(self.offsets).max(initial=0) + 3), 1)
        further = [metric.per_hit(counts, k) for k in ks for metric in credited if metric.per_hit]
        self._by_count = np.ascontiguousarray(np.column_stack([count_credits(counts, self._ks), *further]))
        self._worth, self._by_rank = np.empty((len(targets), len(credited))), np.zeros((ks[-1] + 1, len(credited)))
        for column, metric in enumerate(credited):
            self._worth[:, column] = metric.worth(targets)
            self._by_rank[1:, column] = metric.discount(np.arange(1, ks[-1] + 1))

    def relevant(self, hits: Sequence[Hits]) -> tuple[AllHits, AllHits]:
        """The hits in the top k, and those that `pauc` and `pap` read below it."""
        deep_ks = self._ks if {PAUC, PAP} & set(self._columns) else self._ks[:0]
        top = [found.rank <= self._ks[-1] for found in hits]
        deep = [with_deep_credit(found.query, found.rank, deep_ks) for found in hits]
        return merge_hits(hits, top, len(self.offsets) - 1), merge_hits(hits, deep, len(self.offsets) - 1)

    def sums(self, top: AllHits, deep: AllHits, view: View, n_rows: int) -> Floats:
        """[row, k, metric]"""
        out = np.zeros((n_rows, len(self._ks), COLUMNS + self._worth.shape[1]))
        add_credit(top, self.offsets, view.keep, self._by_count, self._worth, self._by_rank, self._ks, out)
        add_deep_credit(deep, self.offsets, view.keep, self._ks, out)
        return out[:, :, self._columns]


def hit_metrics(
    targets: Targets,
    hits: Mapping[str, Hits],
    views: Iterable[View],
    ks: Sequence[int],
    *,
    fold: str,
    test: str,
    metrics: Mapping[str, Metric] = HIT_METRICS,
) -> pa.Table:
    """The hit metrics among `metrics`, for every variant, k and view. A view without a known query has no rows."""
    if not hits:
        return METRICS_SCHEMA.empty_table()
    wanted = [metric for metric in metrics.values() if isinstance(metric, HitMetric) and metric.applies(targets)]
    ks, names = sorted(set(ks)), [metric.name for metric in wanted]
    totals = Totals(targets, list(hits.values()), wanted, ks)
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


def per_query(targets: Targets, hits: Sequence[Hits], view: View, metric: Named, k: int) -> PerQuery:
    """One metric for each variant and query: the pairs that statistics resample."""
    definition, n_queries = _definition(metric), len(targets.query_ids)
    if not definition.applies(targets):
        raise UserError(f"{definition.name} needs {definition.needs}.")
    grid, numerators = _Grid(targets, [metric], [k]), np.empty((len(hits), n_queries))
    queries = np.arange(n_queries, dtype=np.uint32)
    for found, row in zip(hits, numerators, strict=True):
        top, deep = (part._replace(row=np.repeat(queries, np.diff(part.offsets))) for part in grid.relevant([found]))
        row[:] = grid.sums(top, deep, view, n_queries)[:, 0, 0]
    return PerQuery(numerators, query_weights(targets.offsets, view.keep))
