"""The plan for the next A/B test, the forecast behind it, and how past tests came out."""

from collections.abc import Iterator

import pandas as pd

from recsys_pipeline.report.blocks import Block, Chart, Text, table
from recsys_pipeline.report.charts import (
    BLUE,
    DOT,
    FEW_TICKS,
    FREE,
    GREY,
    ORANGE,
    bars,
    chart,
    coloured,
    intervals,
    names,
    rows_height,
)
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import draw, field, layered, mark

CHARTED = 10
MOST_ARMS = 24


def next_test(results: Results) -> Iterator[Block]:
    yield from map(Text, results.sentences("plan", "visitors", "forecast"))
    if len(rows := results["forecast"]) < 2:
        return
    planned = rows.variant.isin(results.shortlist)
    shown = rows.assign(planned=planned)[planned | (rows.index < CHARTED) | (rows.variant == results.decision.baseline)]
    unit = "forecast online result" if rows.tested.any() else "forecast, on the offline scale"
    drawing = intervals(shown, "value", unit, "planned", ("in the next test", "not in it"))
    caption = "The forecast with its 95% interval. Like variants rise and fall together, so gaps are surer than these."
    yield chart(drawing, caption, rows_height(shown.variant))
    likeliest = rows[planned | (rows.chance_best.rank(ascending=False, method="first") <= CHARTED)]
    caption = "The chance that each is the best of all. Near-twins share theirs, so a strong variant can have little."
    likeliest = likeliest.sort_values("chance_best", ascending=False, kind="stable")
    yield bars(likeliest, "variant", "chance_best", "chance of being best", caption, percent=True)


def past_tests(results: Results) -> Iterator[Block]:
    yield from map(Text, results.sentences("online"))
    if len(readout := results["experiments"]):
        columns = ("experiment", "variant", "control", "value", "control_value", "lift", "low", "high", "finding")
        yield table(readout, *columns, percents=("lift", "low", "high"))
    if len(checks := results["forecast_checks"]):
        yield _against_results(checks.tail(MOST_ARMS))


def _against_results(checks: pd.DataFrame) -> Chart:
    several = checks.experiment.nunique() > 1
    rows = checks.assign(arm=checks.experiment + ": " + checks.variant if several else checks.variant)
    points = rows.melt("arm", ["forecast", "result"], "kind", "figure")
    colour = coloured("kind", {"forecast": BLUE, "result": ORANGE})
    x, y = field("low:Q", title="online result", scale=FREE, axis=FEW_TICKS), names("arm")
    ranges = draw(rows[["arm", "low", "high"]], mark("rule", {"size": 2, "color": GREY}, x=x, x2="high", y=y))
    dots = draw(points, mark("point", DOT, x="figure:Q", y=y, color=colour, tooltip=["arm:N", "kind:N", "figure:Q"]))
    caption = "Each arm's result, beside its forecast and 95% interval when that one result is withheld."
    return chart(layered(ranges, dots), caption, rows_height(rows.arm))
