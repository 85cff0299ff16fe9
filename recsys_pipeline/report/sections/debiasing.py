"""What debiasing does to the test, and to what it rewards."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recsys_pipeline.metrics.views import Debiaser
from recsys_pipeline.report.blocks import Block, Chart, Folded, Text
from recsys_pipeline.report.charts import BLUE, PERCENT, RED, by_variant, chart, coefficient_label
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import draw, field, layered, mark, menu, only

POINTS = 300
SHARE = "share of targets kept (100% is the full test)"


def debiasing(results: Results) -> Iterator[Block]:
    if not results.has_lists or results.offline.iqr_coef.isna().all():
        return
    objective, offline = results.objective, results.offline
    yield Text(
        "A few popular items hold most targets, so the full test rewards recommending them. Debiasing caps how many "
        "targets an item may have: the lower the coefficient, the lower the cap."
    )
    if results.latest:
        yield _counts(results, results.latest.test.debiaser)
    rows = offline[(offline.metric == objective.metric) & (offline.k == objective.k)]
    rows = rows[rows.variant.isin(results.featured)].assign(coefficient=rows.iqr_coef.map(coefficient_label))
    lines = mark(
        "line",
        {"point": True},
        x=field("test_share:Q", title=SHARE, axis=PERCENT),
        y=field("value:Q", title=f"{objective.metric}@{objective.k}"),
        color=by_variant(),
        tooltip=["variant:N", "coefficient:N", "value:Q"],
    )
    caption = "The metric as the cap tightens, from right to left. Where lines cross, the order changes."
    yield chart(draw(rows, lines), caption)
    if len(curves := results["bias_curves"]):
        yield _curves(results, curves)
    if len(draws := results["sampling"]) and len(results.board) > 1:
        wins = draws.winner.value_counts()
        yield Text(
            "This page averages over every way of dropping targets. Dropping them at random adds luck: "
            f"at {draws.iqr_coef[0]:g}, {wins.index[0]} wins {wins.iloc[0]} of {len(draws)} draws, and a draw loses "
            f"about {draws.dropped_queries.mean():,.0f} known queries."
        )
    if len(left := results["convergence"].query("~converged")):
        reason = (
            f"Their precision is under {results.settings.converged_share:.0%} of the best, so correlations and the "
            "Pareto front leave them out."
        )
        yield Folded(f"Far behind: {len(left)}.", reason, ", ".join(left.variant))


def _counts(results: Results, debiaser: Debiaser) -> Chart:
    coefs = sorted(results.offline.iqr_coef.dropna().unique().tolist())
    counts = np.sort(debiaser.counts[debiaser.counts > 0])[::-1]
    places = np.unique(np.geomspace(1, len(counts), POINTS).round().astype(int))
    caps = pd.DataFrame([(coef, cap) for coef in coefs for cap in set(debiaser.caps(coef))], columns=["coef", "cap"])
    first = results.objective.iqr_coef if results.objective.iqr_coef in coefs else coefs[len(coefs) // 2]
    scale = {"type": "log", "nice": False}
    x = field("place:Q", title="items, most targets first (log scale)", scale=scale, axis={"grid": False})
    area = mark("area", {"color": BLUE, "opacity": 0.7}, x=x, y=field("targets:Q", title="targets"))
    cap = draw(
        caps.head(POINTS),
        mark("rule", {"color": RED, "size": 2}, y="cap:Q"),
        mark("text", {"align": "right", "dy": -8, "color": RED, "x": "width"}, y="cap:Q", text="label:N"),
    )
    cap["transform"] = [{"calculate": "'cap: ' + datum.cap", "as": "label"}]
    counted = draw(pd.DataFrame({"place": places, "targets": counts[places - 1]}), area)
    drawing = layered(counted, only("datum.coef == coefficient", cap))
    caption = f"Targets per item in {results.latest_name}. What lies above the cap is dropped."
    return chart(drawing | {"params": [menu("coefficient", "Coefficient", coefs, first)]}, caption, 240)


def _curves(results: Results, curves: pd.DataFrame) -> Chart:
    curves = curves.assign(
        name=curves.metric + "@" + curves.k.astype(str), coefficient=curves.iqr_coef.map(coefficient_label)
    )
    rows = curves.melt(["name", "coefficient", "test_share"], ["popularity", "serendipity"], "with", "spearman")
    chosen = menu("metric", "Metric", sorted(rows.name.unique()), f"{results.objective.metric}@{results.objective.k}")
    lines = mark(
        "line",
        {"point": True},
        x=field("test_share:Q", title=SHARE, axis=PERCENT),
        y=field("spearman:Q", title="correlation over variants", scale={"domain": [-1, 1]}),
        color=field("with:N", title=None),
        tooltip=["coefficient:N", "with:N", "spearman:Q"],
    )
    caption = "Bias curves: how far the metric favours variants with popular lists, and those with surprising hits."
    return chart(draw(rows, only("datum.name == metric", lines)) | {"params": [chosen]}, caption)
