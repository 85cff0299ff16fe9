"""What a run prints when it ends."""

import shlex

from recsys_pipeline.cli.output import err, out, show_table
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sweeping import trial_counts
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.study.evaluation import Objective

LEADERS = 5


def print_summary(project: Project) -> None:
    err.print("{fitted:,} fitted, {reused:,} reused, {failed:,} failed.".format(**trial_counts(project)))
    if manifest := project.store.manifest("leaderboard", ALL):
        objective, board = Objective(**manifest.details["objective"]), project.table("leaderboard", "leaderboard")
        full = objective.model_copy(update={"iqr_coef": None})
        for ranked_by, column in {full: "full_value", objective: "value"}.items():
            leaders = board.sort_by([(column, "descending")]).select(["variant", column]).slice(0, LEADERS)
            out.print()
            show_table(leaders.rename_columns(["variant", "value"]), f"Leaders by {ranked_by}")
    command = shlex.join(["recsys", "ui", str(project.study_path), "--store", str(project.store.root)])
    out.print(f"\nOpen the Dagster UI: {command}", soft_wrap=True)
