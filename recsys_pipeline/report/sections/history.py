"""The objective week by week."""

from collections.abc import Iterator

from recsys_pipeline.report.blocks import Block, table
from recsys_pipeline.report.charts import DOT, FREE, by_variant, chart
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import Channel, draw, field, mark

CURRENT, EARLIER = "as now", "earlier"


def history(results: Results) -> Iterator[Block]:
    rows = results["history"]
    if not len(rows) or rows.fold.nunique() < 2:
        return
    rows["code"] = rows.outdated.map({True: EARLIER, False: CURRENT})
    axis = {"format": "%-d %b", "tickCount": 5, "grid": False}
    x = field("fold:T", title="test week", scale={"type": "utc", "padding": 12}, axis=axis)
    low = field("low:Q", title=results.facts.measure, scale=FREE)
    tooltip: Channel = ["variant:N", "role:N", "code:N", "value:Q", "low:Q", "high:Q"]
    shape = field("code:N", scale={"domain": [CURRENT, EARLIER], "range": ["circle", "cross"]}, legend=None)
    drawing = draw(
        rows[["fold", "role", "variant", "value", "low", "high", "code"]],
        mark("area", {"opacity": 0.08}, x=x, y=low, y2="high", color=by_variant(), detail="code:N"),
        mark("line", x=x, y="value:Q", color=by_variant(), detail="code:N"),
        mark("point", DOT, x=x, y="value:Q", color=by_variant(), shape=shape, tooltip=tooltip),
    )
    caption = "The baseline, the verdict's choice and the leaders on every week that was scored, with 95% intervals."
    if rows.outdated.any():
        caption += " Crosses come from a variant's earlier code or parameters, and are not joined to today's."
    yield chart(drawing, caption)
    columns = ("fold", "role", "variant", "value", "low", "high", "lift", "known_queries")
    yield table(rows, *columns, *(["code"] if rows.outdated.any() else []), percents=("lift",))
