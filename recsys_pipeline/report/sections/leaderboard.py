"""The leaderboard."""

import re
from collections.abc import Iterator

import pandas as pd

from recsys_pipeline.report.blocks import Block, Switch, Text, table
from recsys_pipeline.report.charts import chart, intervals
from recsys_pipeline.report.results import Results

CHARTED = 15
COLUMNS = ("rank", "variant", "value", "low", "high", "distinguishable", "known_queries", "unknown_queries")
HEADINGS = {"distinguishable": "clearly behind", "known_queries": "known", "unknown_queries": "unknown"}


def leaderboard(results: Results) -> Iterator[Block]:
    yield Text(
        f"Variants by {results.facts.measure}. Low and high bound a 95% interval. A query is known if it has a "
        "target; unknown ones are not counted as misses. Click a heading to sort, best first."
    )
    yield from _board(results, results.board, results.facts.kind, results.facts.measure)
    if len(results.set_aside):
        yield Text("Set aside", "heading")
        yield Text("These lists may have seen the test, so their values cannot be compared with those above.")
        yield table(results.set_aside, "variant", "value", "low", "high", "set_aside", set_aside="why")
    if results.has_lists and len(rankers := results["ranker_leaderboard"]):
        yield Text("Rankers", "heading")
        yield Text("Rankers order the impressions that were shown. Known users have both positives and negatives.")
        yield from _board(results, rankers, "ranker", "uauc")


def _board(results: Results, board: pd.DataFrame, kind: str, measure: str) -> Iterator[Block]:
    top = board.assign(close=~board.distinguishable)[(board.index < CHARTED) | board.variant.isin(results.roles)]
    drawing = intervals(top, "value", measure, "close", ("no difference from the leader detected", "clearly behind"))
    caption = (
        "The leaders, and those that the verdict names. All variants face the same users, so a gap can be clear "
        "although intervals overlap."
    )
    yield chart(drawing, caption, rows=top.variant)
    families = results["variants"].set_index("variant").family
    file_name = re.sub(r"\W+", "-", f"{results.title} {kind} leaderboard").strip("-").lower()
    spread = ["seed_spread"] if board.seeds.max() > 1 else []
    more = [*(["full_value"] if (board.full_value - board.value).abs().max() > 1e-9 else []), "holdout_value", *spread]
    names = HEADINGS | {"full_value": "full test", "holdout_value": "holdout"}
    panels = {
        "All validation folds": [
            table(
                board.assign(family=board.variant.map(families)), *COLUMNS, *more, download=f"{file_name}.csv", **names
            )
        ]
    }
    by_fold = results["leaderboard_folds"]
    for (fold, role), rows in by_fold[by_fold.kind == kind].groupby(["fold", "role"]):
        rows = rows.assign(family=rows.variant.map(families))
        panels[f"{fold} ({role})"] = [table(rows, *COLUMNS, download=f"{file_name}-{fold}.csv", **HEADINGS)]
    if len(panels) > 2:
        yield Switch("Fold", panels)
    else:
        yield from panels["All validation folds"]
