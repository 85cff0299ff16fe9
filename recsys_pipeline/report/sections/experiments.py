"""How experiments came out: day by day, in a table, and beside their forecasts."""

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
    by_variant,
    chart,
    coloured,
    names,
)
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import Channel, draw, field, layered, mark, only
from recsys_pipeline.verdict.wording.next_test import checks_sentence
from recsys_pipeline.verdict.wording.phrases import outcome_name

LEAST_REACH = 0.02
MOST_ARMS = 24
MOST_ROWS = 100  # of the table `experiments`, which has the latest and the pooled ones last


def past_tests(results: Results) -> Iterator[Block]:
    yield from map(Text, results.sentences("online"))
    if len(days := results["experiment_days"]):
        by_experiment = days[days.lift.notna()].groupby("experiment", sort=False)
        yield from (_day_by_day(rows) for _, rows in reversed(list(by_experiment)))
    if len(readout := results["experiments"]):
        columns = ("experiment", "variant", "control", "outcome", "lift", "low", "high", "finding", "users", "valid")
        yield table(readout.tail(MOST_ROWS), *columns, percents=("lift", "low", "high"))
    if len(checks := results["forecast_checks"]):
        yield Text(checks_sentence(checks))
        yield _against_results(checks.tail(MOST_ARMS))


def _against_results(checks: pd.DataFrame) -> Chart:
    several = checks.experiment.nunique() > 1
    rows = checks.assign(arm=checks.experiment + ": " + checks.variant if several else checks.variant)
    points = rows.melt("arm", ["forecast", "result"], "kind", "figure")
    colour = coloured("kind", {"forecast": BLUE, "result": ORANGE})
    x, y = field("low:Q", title="online result", scale=FREE, axis=FEW_TICKS), names("arm")
    ranges = draw(rows[["arm", "low", "high"]], mark("rule", {"size": 2, "color": GREY}, x=x, x2="high", y=y))
    dots = draw(points, mark("point", DOT, x="figure:Q", y=y, color=colour, tooltip=["arm:N", "kind:N", "figure:Q"]))
    caption = "Each arm's result, beside its forecast. The forecast held where the result lies within its 95% interval."
    return chart(layered(ranges, dots), caption, rows=rows.arm)


def _day_by_day(days: pd.DataFrame) -> Chart:
    """Early intervals are very wide or have no upper end, so they are cut off where the last days can still be read."""
    days = days.assign(day=days.day.astype(str))
    last = days[days.day == days.day.max()]
    reach = 1.5 * max(last[["lift", "low", "high"]].abs().max().max(), LEAST_REACH)
    shown = days.assign(top=days.high.fillna(reach).clip(upper=reach), bottom=days.low.clip(lower=-reach))
    shown = shown.assign(point=shown.lift.clip(-reach, reach), date=shown.day, is_last=shown.day == shown.day.max())
    axis = {"format": "%-d %b", "tickCount": 5, "grid": False}
    x = field("day:T", title=None, scale={"type": "utc", "padding": 12}, axis=axis)
    bottom = field("bottom:Q", title=f"lift over {last.control.iloc[0]}", axis=FEW_TICKS | {"format": "+%"})
    tooltip: Channel = [
        "variant:N",
        field("date:N", title="day"),
        "users:Q",
        *(field(f"{name}:Q", format="+.1%") for name in ("lift", "low", "high")),
    ]
    lines = draw(
        shown[["day", "date", "is_last", "variant", "users", "lift", "low", "high", "point", "bottom", "top"]],
        mark("area", {"opacity": 0.12}, x=x, y=bottom, y2="top", color=by_variant()),
        only("datum.is_last", mark("rule", {"size": 2}, x=x, y=bottom, y2="top", color=by_variant())),
        mark("line", {"point": True}, x=x, y="point:Q", color=by_variant(), tooltip=tooltip),
    )
    zero = draw(pd.DataFrame({"zero": [0]}), mark("rule", {"color": GREY}, y="zero:Q"))
    outcome, name = outcome_name(last.outcome.iloc[0]), last.experiment.iloc[0]
    caption = (
        f"Experiment {name}: each arm's lift on {outcome} so far, with a 95% interval that holds on all days at once."
    )
    invalid = "" if last.valid.all() else " The experiment is invalid, so these figures may mislead."
    return chart(layered(zero, lines), f"{caption} Wide intervals are cut off.{invalid}")
