"""What an objective rewards: convergence, bias curves, the Pareto front, and the luck of sampled debiasing.

`offline` has a value for each variant, view (full or iqr), iqr_coef, metric and k, with its test_share.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.metrics.engine import Totals, in_threads
from recsys_pipeline.metrics.metric import HitMetric, Metric
from recsys_pipeline.metrics.pooling import pool_folds
from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.metrics.views import Debiaser
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.correlation import correlations

CONFIGURATION = ["metric", "k", "iqr_coef"]


def offline_table(metrics: pa.Table, test: str | None) -> pd.DataFrame:
    """One test's full and iqr values, pooled over the folds of a `metrics` table, for the variants that have all."""
    rows = metrics.filter((pc.field("test") == (test or "logged")) & pc.field("view").isin(["full", "iqr"]))
    pooled = pool_folds(rows.select(["variant", *CONFIGURATION, "value", "test_share", "weight"]))
    return pooled[pooled.folds == len(rows["fold"].unique())].drop(columns="folds").reset_index(drop=True)


def usual_metrics(offline: pd.DataFrame, also: Collection[str] = ()) -> pd.DataFrame:
    """Without the built-in metrics that alignment and the bias curves take only when asked to."""
    unasked = [name for name, metric in METRICS.items() if not metric.aligned_by_default and name not in also]
    return offline[~offline.metric.isin(unasked)]


def full_values(offline: pd.DataFrame, metric: str, k: int) -> pd.Series:
    rows = offline[(offline.metric == metric) & (offline.k == k) & offline.iqr_coef.isna()]
    return rows.set_index("variant").value


def convergence(offline: pd.DataFrame, share: float) -> pd.DataFrame:
    """A variant has converged unless its precision on the full test is under this share of the best."""
    precision = full_values(offline, "precision", offline.k[offline.metric == "precision"].max())
    return pd.DataFrame({"precision": precision, "converged": precision >= share * precision.max()}).reset_index()


def by_configuration(offline: pd.DataFrame) -> pd.DataFrame:
    """Configurations by variants. The full test has no coefficient, and comes last."""
    return offline.pivot(index=CONFIGURATION, columns="variant", values="value").sort_index()


def bias_curves(offline: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """For each configuration, Spearman's correlation over variants with popularity and with serendipity."""
    curves, of_hits = [], [name for name, metric in metrics.items() if isinstance(metric, HitMetric)]
    for k, rows in offline[offline.metric.isin(of_hits)].groupby("k"):
        table = by_configuration(rows)
        curve = table.index.to_frame(index=False).merge(
            rows.drop_duplicates(CONFIGURATION)[[*CONFIGURATION, "test_share"]]
        )
        for other in ("popularity", "serendipity"):
            values = full_values(offline, other, k).reindex(table.columns).dropna()
            curve[other] = correlations(table[values.index].to_numpy(), values.to_numpy(), ranked=True)
        curves.append(curve)
    return pd.concat(curves, ignore_index=True)


def winners(offline: pd.DataFrame, objective: Objective) -> pd.DataFrame:
    """The best variant by the objective's metric and k, at each coefficient and on the full test."""
    rows = offline[(offline.metric == objective.metric) & (offline.k == objective.k)]
    best = rows.sort_values(["iqr_coef", "value", "variant"], ascending=[True, False, True]).drop_duplicates("iqr_coef")
    return best[["iqr_coef", "variant", "value"]]


def pareto(offline: pd.DataFrame, metrics: Sequence[Metric], objective: Objective) -> pd.DataFrame:
    """Which variants no other beats on both metrics. Of some, such as popularity, less is better."""
    x, y = (full_values(offline, metric.name, objective.k) for metric in metrics)
    table = pd.DataFrame({"x_metric": metrics[0].name, "x": x, "y_metric": metrics[1].name, "y": y})
    table = table.dropna().reset_index()
    points = table[["x", "y"]].to_numpy() * [-1 if metric.lower_is_better else 1 for metric in metrics]
    table["on_front"] = [not ((points >= point).all(axis=1) & (points > point).any(axis=1)).any() for point in points]
    won = winners(offline, objective).assign(at=lambda rows: rows.iqr_coef.map("{:g}".format).replace("nan", "full"))
    table["wins_at"] = table.variant.map(won.groupby("variant")["at"].agg(", ".join)).astype("string")
    return table


def sampling_sensitivity(
    tests: Sequence[tuple[Debiaser, Mapping[str, Hits], HitMetric]],
    variants: Sequence[str],
    objective: Objective,
    seeds: int,
) -> pd.DataFrame:
    """For each seed of `iqr_sampled`, the winner over all folds and how many queries dropped out.

    Each test comes with the objective's metric as it is defined there.
    """
    assert objective.iqr_coef is not None
    coefs, folds = [objective.iqr_coef], []
    for debiaser, hits, metric in tests:
        chosen = [hits[name] for name in variants]
        folds.append((debiaser, Totals(debiaser.targets, chosen, [metric], [objective.k])))
    known = sum(debiaser.targets.known for debiaser, *_ in tests)

    def draw(seed: int) -> dict[str, object]:
        sums, kept = np.zeros(len(variants)), 0
        for debiaser, totals in folds:
            numerators, weights = totals.of(next(debiaser.sampled(coefs, seed)))
            sums, kept = sums + numerators[:, 0, 0], kept + int(np.count_nonzero(weights))
        winner = variants[int(np.argmax(sums))]
        return {"seed": seed, "iqr_coef": coefs[0], "winner": winner, "queries": kept, "dropped_queries": known - kept}

    return pd.DataFrame(in_threads(draw, range(seeds)))
