"""The relevance threshold, and the state of the data."""

from collections.abc import Iterator

import pandas as pd

from recsys_pipeline.report.blocks import Block, Switch, Text, table
from recsys_pipeline.report.charts import BLUE, GREY, ORANGE, ROW, bars, chart, coloured, names
from recsys_pipeline.report.results import Results
from recsys_pipeline.report.vega_lite import Spec, draw, field, mark

CHARTED = 10
REJECTED_SHOWN = 20


def thresholds(results: Results) -> Iterator[Block]:
    if not results.has_lists or not len(rows := results.view("min_value")):
        return
    measure = f"{results.objective.metric}@{results.objective.k}"
    levels = {"as in the study": results.view("full")} | {f"{level:g}": part for level, part in rows.groupby("level")}
    panels = {}
    for name, part in levels.items():
        caption = f"{part.test_share.iloc[0]:.0%} of the targets count, in {part.queries.iloc[0]:,} known queries."
        panels[name] = [bars(part.head(CHARTED), "variant", "value", measure, caption)]
    yield Text("The same lists on the full test, counting only targets whose value reaches a threshold.")
    yield Switch("Least value", panels)


def health(results: Results) -> Iterator[Block]:
    if not len(folds := results["folds"]):
        return
    folds = folds.sort_values("fold")
    if weeks := list(results.events_by_week):
        counts = pd.DataFrame({"week": weeks, "events": results.events_by_week.values()})
        counts["end"] = (pd.to_datetime(counts.week) + pd.Timedelta(days=6)).dt.strftime("%Y-%m-%d")
        columns = mark(
            "rect",
            {"color": BLUE},
            x=_dates("week"),
            x2="end",
            y="events:Q",
            y2={"datum": 0},
            tooltip=["week:N", "events:Q"],
        )
        caption = "Events by week. A dip can mean lost files, or a week that is not over."
        yield chart(draw(counts, columns), caption, 180)
    if results.split.has_windows:
        length = pd.Timedelta(weeks=results.split.window_weeks)
        tests = folds.assign(start=folds.fold, end=(pd.to_datetime(folds.fold) + length).dt.strftime("%Y-%m-%d"))
        spans = pd.concat([folds.assign(start=weeks[0], end=folds.fold, role="training"), tests])
        roles = coloured("role", {"training": GREY, "validation": BLUE, "holdout": ORANGE})
        periods = mark("bar", x=_dates("start"), x2="end", y=names("fold", above=False), color=roles)
        line = draw(spans[["fold", "role", "start", "end"]], periods)
        yield chart(line, "Each fold trains on all that precedes its test window.", ROW * len(folds) + 10)
    yield table(folds, "fold", "role", "train_events", "queries", "known_queries", "unknown_queries", "targets")
    if len(results["test_comparison"]):
        yield Text("Here a query is known if it has a target in any test. The leaderboard counts one test.", "note")
    rejected = results.rejected(REJECTED_SHOWN)
    total = rejected.total[0] if len(rejected) else 0
    left_out = results.rows_left_out
    yield Text(f"Rejected rows: {total:,}. Rows outside the study's filter or dates, or duplicates: {left_out:,}.")
    if len(rejected):
        yield Text("The store's table `rejected` says what is wrong with each.", "note")
        yield table(rejected, "file", "line")


def _dates(column: str) -> Spec:
    axis = {"format": "%-d %b %y", "labelSeparation": 12, "tickCount": 5, "grid": False}
    return field(f"{column}:T", title=None, scale={"type": "utc"}, axis=axis)
