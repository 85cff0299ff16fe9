"""From sessions to known queries, where targets are lost, and how the server copes."""

from collections.abc import Iterator

import pandas as pd

from recsys_pipeline.report.blocks import Block, Text, table
from recsys_pipeline.report.charts import bars
from recsys_pipeline.report.results import Results


def sessions(results: Results) -> Iterator[Block]:
    folds = results["folds"]
    if "sessions" in folds:
        total = folds[folds.fold.isin(results.folds)].sum(numeric_only=True)
        steps = {
            "sessions": total.sessions,
            "with a view": total.sessions - total.no_view_sessions,
            "queries": total.queries,
            "with a later event": total.queries - total.silent_queries,
            "known": total.known_queries,
        }
        rows = pd.DataFrame(
            {"step": [f"{name}: {count:,.0f}" for name, count in steps.items()], "count": [*steps.values()]}
        )
        caption = "Only a session with a recorded purchase after its first view is known. The rest are not misses."
        yield bars(rows, "step", "count", "sessions in the validation folds", caption)
    if results.has_lists and len(horizons := results.view("horizon")):
        yield Text("By horizon", "heading")
        rows = horizons[horizons.variant.isin(results.featured)]
        yield table(rows, "level", "variant", "value", "queries", level="hours", queries="known queries")
    if len(misses := results["misses"]):
        yield from _stages(results, misses)
    if len(replay := results["replay"]):
        yield Text("Replay", "heading")
        yield Text(f"Queries of {replay.fold[0]} sent to a server of {replay.variant[0]}. Times are in milliseconds.")
        yield table(replay.drop(columns=["fold", "variant"]))


def _stages(results: Results, misses: pd.DataFrame) -> Iterator[Block]:
    board = results.board
    variant = next((name for name in board.variant if name in set(misses.variant)), misses.variant[0])

    def of_variant(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[(rows.variant == variant) & rows.fold.isin(results.folds)]

    k = results.objective.k
    counts = of_variant(misses[misses.k == k]).groupby("stage", sort=False).targets.sum()
    yield Text(f"Where {variant} loses its targets", "heading")
    caption = f"Each target is a hit in the top {k}, or is lost at one stage. Work on the largest loss first."
    yield bars((counts / counts.sum()).reset_index(), "stage", "targets", "share of targets", caption, percent=True)
    yield table(
        of_variant(results["candidate_recall"]),
        "fold",
        "source",
        "targets",
        "recall",
        source="first offered by",
        recall="candidate recall",
    )
    gains = (
        of_variant(results["feature_importances"]).groupby("feature").share_of_gain.mean().nlargest(10).reset_index()
    )
    yield bars(
        gains, "feature", "share_of_gain", "share of gain", "The features that its ranker relies on.", percent=True
    )
