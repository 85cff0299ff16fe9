"""The objective week by week."""

from collections.abc import Iterator

from recsys_pipeline.report.blocks import Block, table
from recsys_pipeline.report.charts import FREE, by_variant, chart
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import Channel, draw, field, mark


def history(results: Results) -> Iterator[Block]:
    rows = results["history"]
    if not len(rows) or rows.fold.nunique() < 2:
        return
    axis = {"format": "%-d %b", "tickCount": 5, "grid": False}
    x = field("fold:T", title="test week", scale={"type": "utc", "padding": 12}, axis=axis)
    low = field("low:Q", title=results.facts.measure, scale=FREE)
    tooltip: Channel = ["variant:N", "role:N", "value:Q", "low:Q", "high:Q"]
    drawing = draw(
        rows[["fold", "role", "variant", "value", "low", "high"]],
        mark("line", {"point": True}, x=x, y="value:Q", color=by_variant(), tooltip=tooltip),
        mark("area", {"opacity": 0.12}, x=x, y=low, y2="high", color=by_variant()),
    )
    caption = "The baseline and the leaders on every week that was scored, with 95% intervals."
    yield chart(drawing, caption)
    yield table(rows, "fold", "role", "variant", "value", "low", "high", "lift", "known_queries", percents=("lift",))
