"""The objective week by week."""

from collections.abc import Iterator

import altair as alt

from recsys_pipeline.report.blocks import Block, table
from recsys_pipeline.report.charts import FREE, base, by_variant, chart
from recsys_pipeline.report.results import Results


def history(results: Results) -> Iterator[Block]:
    rows = results["history"]
    if not len(rows) or rows.fold.nunique() < 2:
        return
    shared = base(rows[["fold", "role", "variant", "value", "low", "high"]]).encode(
        x=alt.X("fold:T", title="test week")
        .scale(type="utc", padding=12)
        .axis(format="%-d %b", tickCount=5, grid=False),
        color=by_variant(),
    )
    bands = shared.mark_area(opacity=0.12).encode(
        y=alt.Y("low:Q", title=results.facts.measure, scale=FREE), y2="high:Q"
    )
    lines = shared.mark_line(point=True).encode(
        y="value:Q", tooltip=["variant:N", "role:N", "value:Q", "low:Q", "high:Q"]
    )
    caption = "The baseline and the leaders on every week that was scored, with 95% intervals."
    yield chart(lines + bands, caption)
    yield table(rows, "fold", "role", "variant", "value", "low", "high", "lift", "known_queries", percents=("lift",))
