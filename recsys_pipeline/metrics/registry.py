"""Every metric. The engine, the glossary and the checking of a study all read this list."""

from recsys_pipeline.metrics.definitions import (
    f1,
    gini,
    hedged,
    intersection,
    new_share,
    r_precision,
    rankers,
    ranking,
    rbp,
    revenue,
    traits,
)
from recsys_pipeline.metrics.metric import HitMetric, ListMetric, Metric

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in [
        *ranking.RANKING,
        hedged.HEDGED_NDCG,
        f1.F1,
        r_precision.R_PRECISION,
        rbp.RBP,
        revenue.REVENUE,
        *traits.TRAITS,
        gini.GINI,
        new_share.NEW_SHARE,
        intersection.INTERSECTION,
        *rankers.RANKER_METRICS,
    ]
}

HIT_METRICS = {name: metric for name, metric in METRICS.items() if isinstance(metric, HitMetric)}
LIST_METRICS = {name: metric for name, metric in METRICS.items() if isinstance(metric, ListMetric)}
