"""What a run prints when it ends."""

import shlex
from pathlib import Path

from recsys_pipeline.cli.output import err, out, show_table
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sweeping import trial_counts
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.study.evaluation import Objective

LEADERS = 5
COLUMNS = ["variant", "value", "low", "high", "distinguishable"]


def print_summary(project: Project, report: Path | None) -> None:
    err.print("{fitted:,} fitted, {reused:,} reused, {failed:,} failed.".format(**trial_counts(project)))
    if manifest := project.store.manifest("leaderboard", ALL):
        objective, board = Objective(**manifest.details["objective"]), project.table("leaderboard", "leaderboard")
        if objective.iqr_coef is not None:
            leaders = board.sort_by([("full_value", "descending")]).select(["variant", "full_value"]).slice(0, LEADERS)
            title = f"\nLeaders by {Objective(metric=objective.metric, k=objective.k)}"
            show_table(leaders.rename_columns(["variant", "value"]), title)
        show_table(board.select(COLUMNS).slice(0, LEADERS), f"\nLeaders by {manifest.details['measure']}")
        if "ranker_leaderboard" in manifest.tables and manifest.details["kind"] != "ranker":
            rankers = project.table("leaderboard", "ranker_leaderboard")
            show_table(rankers.select(COLUMNS).slice(0, LEADERS), "\nRankers by uauc")
    if (power := project.store.manifest("power", ALL)) and power.tables:
        show_table(project.table("power", "power"), "\nWhat the holdout can detect")
    if project.store.manifest("verdict", ALL):
        out.print("\nVerdict", style="bold")
        out.print("\n".join(project.table("verdict", "verdict")["sentence"].to_pylist()), soft_wrap=True)
    command = shlex.join(["recsys", "ui", str(project.study_path), "--store", project.store.location])
    out.print(f"\nReport: {report}" if report else "", soft_wrap=True)
    out.print(f"Open the Dagster UI: {command}", soft_wrap=True)
