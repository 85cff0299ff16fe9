"""Guardrails: the worst relative change from the baseline that is accepted, on any metric."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recsys_pipeline.arrays import Floats, Ids, Ints, hash_ids
from recsys_pipeline.metrics.beyond import TopLists
from recsys_pipeline.metrics.metric import HitMetric, ListMetric, Metric
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.significance import ALPHA
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.leaderboard import Evidence, SeedGroups
from recsys_pipeline.verdict.lifts import compare_with

PARTS = 20


def beyond(metric: Metric, limit: float, lift: pd.Series) -> pd.Series:
    """Whether lifts break a limit. It is a floor, but a limit of 0 or more is a ceiling where lower is better."""
    is_ceiling = metric.lower_is_better and limit >= 0
    return lift > limit + 1e-9 if is_ceiling else lift < limit - 1e-9


def breaking(metric: Metric, limit: float, lifts: pd.DataFrame) -> pd.DataFrame:
    """The rows on this metric that break its limit. A rise from 0 has no lift, and breaks any ceiling."""
    rows = lifts[lifts.metric == metric.name]
    from_nothing = (rows.baseline_value == 0) & (rows.value != 0)
    return rows[beyond(metric, limit, rows.lift.mask(from_nothing, np.copysign(np.inf, rows.value)))]


def hit_metric_lifts(
    settings: Verdict,
    has_prices: bool,
    objective: Objective,
    baseline: str,
    evidence_by: Callable[[Objective], Evidence | None],
    metrics: Mapping[str, Metric],
) -> Iterator[pd.DataFrame]:
    """Lifts on each guarded hit metric and on any revenue: on the full test, at the objective's k."""
    for metric in dict.fromkeys([*settings.guardrails, *(["revenue"] if has_prices else [])]):
        if isinstance(metrics[metric], HitMetric) and metric != objective.metric:
            evidence = evidence_by(Objective(metric=metric, k=objective.k, test=objective.test))
            assert evidence
            rows = compare_with(baseline, evidence, settings.seed).assign(metric=metric, k=objective.k)
            if metrics[metric].lower_is_better:
                rows["finding"] = rows.finding.replace({"ahead": "behind", "behind": "ahead"})
            yield rows


def list_metric_lifts(
    metrics: Sequence[str],
    k: int,
    groups: SeedGroups,
    baseline: str,
    folds: Iterable[tuple[Ids, Callable[[int], TopLists], Sequence[ListMetric]]],
) -> pd.DataFrame:
    """Lifts on metrics that describe lists. Each fold gives its queries' users, a variant's lists by its row, and
    the metrics' definitions on it.

    Coverage is no sum over users, and a resample of them always covers less. So these intervals come from leaving
    out each twentieth of the users in turn (a jackknife), for all variants alike.
    """
    sums = np.zeros((len(metrics), groups.averaging.shape[1], 1 + PARTS, 2))
    for user_ids, top_of, definitions in folds:
        part = (hash_ids(user_ids) % PARTS).astype(int)
        for row in range(sums.shape[1]):
            sums[:, row] += _leaving_out(top_of(row), part, definitions, k)
    frames, at = [], groups.names.index(baseline)
    for metric, (totals, queries) in zip(metrics, sums.transpose(0, 3, 1, 2), strict=True):
        if not queries.any():
            continue
        values = groups.averaging @ (totals / np.maximum(queries, 1))
        lifts = np.divide(values, values[at], out=np.full(values.shape, np.nan), where=values[at] > 0) - 1
        margin = stdtrit(PARTS - 1, 1 - ALPHA / 2) * lifts[:, 1:].std(axis=1) * np.sqrt(PARTS - 1)
        columns = {"variant": groups.names, "baseline": baseline, "metric": metric, "value": values[:, 0]}
        interval = {"lift": lifts[:, 0], "low": lifts[:, 0] - margin, "high": lifts[:, 0] + margin}
        counted = (groups.averaging @ queries[:, 0]).round().astype(int)
        frames.append(pd.DataFrame(columns | interval | {"baseline_value": values[at, 0], "queries": counted}))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _leaving_out(top: TopLists, part: Ints, metrics: Sequence[ListMetric], k: int) -> Floats:
    """[metric, left out, (value times queries, queries)]. The first leaves nobody out."""
    sums = np.zeros((len(metrics), 1 + PARTS, 2))
    for left_out in range(-1, PARTS):
        kept = part != left_out
        hits = Hits(*(column[kept[top.hits.query]] for column in top.hits))
        fewer = replace(top, lists=np.where(kept[:, None], top.lists[:, :k], -1), hits=hits)
        for row, metric in enumerate(metrics):
            if found := metric.measure(fewer, k):
                sums[row, left_out + 1] = found.value * found.queries, found.queries
    return sums
