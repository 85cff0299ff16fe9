"""The leaderboard."""

from recsys_pipeline.analysis.leaderboard import rank_variants
from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.markdown import bar_chart
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.database import database
from recsys_pipeline.project.project import Project
from recsys_pipeline.store.manifest import Manifest


@stage("study", "verdict", deps=["metrics"], settings=lambda project, key: project.study.evaluation)
def leaderboard(project: Project, key: str) -> Manifest:
    """Variants ranked by the objective on the validation folds."""
    folds = [window.fold for window in project.ready("metrics", "validation")]
    if not folds:
        raise UserError("no validation fold has metrics yet. Materialize one first.")
    objective = project.study.evaluation.stated_objective
    test = objective.test or next(iter(project.require("metrics", folds[0]).details["tests"]), "logged")
    with database(project, ["metrics"]) as db:
        table = rank_variants(db, objective, test, folds)
    top = {row["variant"]: row["value"] for row in table.slice(0, 10).to_pylist()}
    manifest = Manifest(details={"objective": objective.model_dump()}, notes={str(objective): bar_chart(top)})
    manifest.add("leaderboard", project.store.write("leaderboard", table))
    return manifest
