"""Every variant as a point, on any two metrics."""

import json
from collections.abc import Iterator

import pandas as pd

from recsys_pipeline.metrics.metric import HitMetric
from recsys_pipeline.report.blocks import Block, Text, table
from recsys_pipeline.report.charts import FREE, GREY, chart, coefficient_label
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import Spec, field, layered, mark, menu, only


def scatter(results: Results) -> Iterator[Block]:
    if not results.has_lists or len(results.board) < 2:
        return
    offline = results.offline.assign(name=lambda rows: rows.metric + "@" + rows.k.astype(str))
    labels = {
        coef: coefficient_label(coef) for coef in offline.iqr_coef.drop_duplicates().sort_values(na_position="first")
    }
    offline, coefs = offline.assign(coef=offline.iqr_coef.map(labels)), list(dict.fromkeys(labels.values()))
    names = list(offline.drop_duplicates("name").sort_values(["metric", "k"]).name)
    debiased = [name for name in names if isinstance(results.metrics[name.split("@")[0]], HitMetric)]
    lower = [name for name in names if results.metrics[name.split("@")[0]].lower_is_better]
    params, places = [], []
    for axis, metric in zip("xy", results.settings.pareto, strict=True):
        first = f"{metric}@{results.objective.k}"
        params.append(menu(f"{axis}_metric", f"{axis}: metric", names, first if first in names else names[0]))
        params.append(menu(f"{axis}_coef", f"{axis}: coefficient", coefs, "full"))
        values = f"datum.values[indexof({json.dumps(names)}, {axis}_metric)]"
        value = f"{values}[min(length({values}) - 1, indexof({json.dumps(coefs)}, {axis}_coef))]"
        good = f"indexof({json.dumps(lower)}, {axis}_metric) < 0 ? datum.{axis} : -datum.{axis}"
        places += [{"calculate": value, "as": axis}, {"calculate": good, "as": f"good_{axis}"}]
    plotted = {"data": {"values": _points(results, offline, names, debiased, coefs)}, "transform": places} | _marks()
    enabled = {f"{axis}_coef": {"signal": f"{axis}_metric", "values": debiased} for axis in "xy"}
    measure = f"{results.objective.metric}@{results.objective.k}"
    yield chart(
        layered(plotted, _axis_titles(debiased)) | {"params": params, "usermeta": {"enabledWhen": enabled}},
        f"Each point is a variant; hover or tap for its parameters. The dashed line is the Pareto front: nothing "
        f"beats those variants on both axes. Rings mark the winner by {measure} at some coefficient. "
        "Faint ones are far behind.",
        420,
    )
    yield Text(f"The winner by {measure} at each coefficient", "heading")
    won = results["winners"].assign(coefficient=lambda rows: rows.iqr_coef.map(coefficient_label))
    grouped = won.groupby([key for key in ("variant", "exploratory") if key in won], sort=False)
    yield table(grouped.coefficient.agg(", ".join).reset_index(), coefficient="wins at")


def _marks() -> Spec:
    """The Pareto front, rings around the winners, and a dot for each variant."""
    x, y = field("x:Q", scale=FREE, title=None, axis={"tickCount": 6}), field("y:Q", scale=FREE, title=None)
    front = mark("line", {"color": GREY, "strokeDash": [4, 3]}, x=x, y=y)
    order = [field(f"good_{axis}", order="descending") for axis in "xy"]
    front["transform"] = [
        {"filter": "datum.converged"},
        {"window": [{"op": "max", "field": "good_y", "as": "best"}], "sort": order},
        {"filter": "datum.good_y >= datum.best"},
    ]
    rings = only("datum.wins != 'none'", mark("point", {"size": 240, "color": "black", "strokeWidth": 1.2}, x=x, y=y))
    dots = mark(
        "point",
        {"filled": True, "size": 60},
        x=x,
        y=y,
        color=field("family:N", title=None),
        shape=field("family:N", title=None),
        opacity={"value": {"expr": "datum.converged ? 0.8 : 0.3"}},
        tooltip=["variant:N", "parameters:N", "x:Q", "y:Q", field("wins:N", title="wins at")],
    )
    return layered(front, rings, dots)


def _axis_titles(debiased: list[str]) -> Spec:
    """An axis title cannot follow a menu, so these are text marks."""
    across = {
        "text": {"expr": f"{_title('x', debiased)} + ' →'"},
        "x": "width",
        "y": "height",
        "dy": 32,
        "align": "right",
    }
    up = {"text": {"expr": f"'↑ ' + {_title('y', debiased)}"}, "x": 0, "y": 0, "dy": -10, "align": "left"}
    return {"data": {"values": [{}]}} | layered(*(mark("text", look | {"fontSize": 13}) for look in (across, up)))


def _title(axis: str, debiased: list[str]) -> str:
    """A Vega expression. Only hit metrics have a coefficient."""
    is_full = f"{axis}_coef == 'full' || indexof({json.dumps(debiased)}, {axis}_metric) < 0"
    return f"{axis}_metric + ({is_full} ? ', full test' : ', debiased at ' + {axis}_coef)"


def _points(
    results: Results, offline: pd.DataFrame, names: list[str], debiased: list[str], coefs: list[str]
) -> list[dict[str, object]]:
    """Values go in nested lists, by metric and then coefficient, which keeps the page small."""
    wide = offline.pivot(index="variant", columns=["name", "coef"], values="value")
    by_name = [wide[name].reindex(columns=coefs if name in debiased else coefs[:1]) for name in names]
    values = [
        [[float(f"{v:.4g}") if v == v else None for v in row] for row in rows.to_numpy().tolist()] for rows in by_name
    ]
    variants, converged = (
        results["variants"].set_index("variant"),
        results["convergence"].set_index("variant").converged,
    )
    wins = results["winners"].groupby("variant").iqr_coef.agg(lambda won: ", ".join(map(coefficient_label, won)))
    return [
        {
            "variant": variant,
            "family": variants.family[variant],
            "parameters": ", ".join(f"{key} = {value}" for key, value in json.loads(variants.params[variant]).items()),
            "converged": bool(converged.get(variant, False)),
            "wins": wins.get(variant, "none"),
            "values": [by_variant[row] for by_variant in values],
        }
        for row, variant in enumerate(wide.index)
    ]
