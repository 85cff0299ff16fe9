"""The plan for the next A/B test, and the forecast behind it."""

from collections.abc import Iterator

from recsys_pipeline.report.blocks import Block, Text
from recsys_pipeline.report.charts import (
    bars,
    chart,
    intervals,
)
from recsys_pipeline.report.results import Results

CHARTED = 10


def next_test(results: Results) -> Iterator[Block]:
    yield from map(Text, results.sentences("plan", "visitors", "paste"))
    yield from (Text(block, "code") for block in results.sentences("block"))
    yield from map(Text, results.sentences("forecast"))
    if len(rows := results["forecast"]) < 2:
        return
    planned = rows.variant.isin(results.shortlist)
    shown = rows.assign(planned=planned)[planned | (rows.index < CHARTED) | (rows.variant == results.decision.baseline)]
    unit = "forecast online result" if rows.tested.any() else "forecast, on the offline scale"
    drawing = intervals(shown, "value", unit, "planned", ("in the next test", "not in it"))
    caption = "The forecast with its 95% interval. Like variants rise and fall together, so gaps are surer than these."
    yield chart(drawing, caption, rows=shown.variant)
    likeliest = rows[planned | (rows.chance_best.rank(ascending=False, method="first") <= CHARTED)]
    caption = "The chance that each is the best of all. Near-twins share theirs, so a strong variant can have little."
    likeliest = likeliest.sort_values("chance_best", ascending=False, kind="stable")
    yield bars(likeliest, "variant", "chance_best", "chance of being best", caption, percent=True)
