"""What a run prints when it ends."""

import shlex
from pathlib import Path

from recsys_pipeline.cli.output import err, out, show_table
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stages.comparison import power
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.verdict import verdict
from recsys_pipeline.pipeline.tasks import trial_counts
from recsys_pipeline.store.tables import read_table
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.advice import OPENING

LEADERS = 5
COLUMNS = ["variant", "value", "low", "high", "distinguishable"]


def _print_row_counts(project: Project) -> None:
    paths = [project.store.path(file) for file in project.table_files().get("row_counts", [])]
    if paths:
        totals = read_table(paths).to_pandas().groupby("source")[["read", "rejected", "left_out"]].sum()
        for source, read, rejected, left_out in totals.itertuples():
            err.print(
                f"Rows of the {source}: {read:,} read, {rejected:,} rejected, {left_out:,} left out by the study."
            )


def decision_summary(project: Project) -> dict[str, object]:
    """For `--json`. Where a run has failed before its verdict, the values are null."""
    stored = Context(project).find(verdict)
    if not (stored and stored.facts.decision):
        return dict.fromkeys(["decision", "baseline", "leader", "lift"]) | {"shortlist": []}
    return stored.facts.decision.summary() | {"shortlist": stored.facts.shortlist}


def advice_so_far(project: Project) -> list[str]:
    """The decision, any online results and the plan, without the statistics."""
    rows = Context(project).read(verdict).table("verdict").to_pylist()
    return [row["sentence"] for row in rows if row["topic"] in ("choice", "lift", "online", "plan")]


def print_summary(project: Project, report: Path | None) -> None:
    _print_row_counts(project)
    err.print("{fitted:,} fitted, {reused:,} reused, {failed:,} failed.".format(**trial_counts(project)))
    context = Context(project)
    if ranked := context.find(leaderboard):
        facts, board = ranked.facts, ranked.table("leaderboard")
        if facts.objective.iqr_coef is not None or facts.objective.is_of_impressions:
            leaders = board.sort_by([("full_value", "descending")]).select(["variant", "full_value"]).slice(0, LEADERS)
            title = f"\nLeaders by {Objective(metric=facts.objective.metric, k=facts.objective.k)}"
            show_table(leaders.rename_columns(["variant", "value"]), title)
        show_table(board.select(COLUMNS).slice(0, LEADERS), f"\nLeaders by {facts.measure}")
        if ranked.files("ranker_leaderboard") and facts.kind != "ranker":
            show_table(ranked.table("ranker_leaderboard").select(COLUMNS).slice(0, LEADERS), "\nRankers by uauc")
    if (detectable := context.find(power)) and detectable.files("power"):
        show_table(detectable.table("power"), "\nWhat the holdout can detect")
    if decided := context.find(verdict):
        out.print("\nVerdict", style="bold")
        rows = decided.table("verdict").to_pandas()
        opening = rows.topic.isin(OPENING)
        out.print(
            "\n\n".join("\n".join(part) for part in (rows.sentence[opening], rows.sentence[~opening])), soft_wrap=True
        )
    command = shlex.join(["recsys", "ui", str(project.study_path), "--store", project.store.location])
    out.print(f"\nReport: {report}" if report else "", soft_wrap=True)
    out.print(f"Open the Dagster UI: {command}", soft_wrap=True)
