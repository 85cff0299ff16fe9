"""Playing the verdict's plan on the simulated shop, as a team would: paste it, export it, and let the log grow."""

import shutil
import tempfile

import pandas as pd

from recsys_pipeline.api.experiments import export_experiment
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.verdict import verdict
from recsys_pipeline.simulation.experiment import write_experiment_week
from recsys_pipeline.simulation.files import monday_of
from recsys_pipeline.simulation.shop import Shop
from recsys_pipeline.simulation.traffic import FIRST_MONDAY

SHOWN = 10


def paste_plan(project: Project) -> bool:
    """Add the verdict's `[[experiments]]` to the study. False unless its advice is to run that test."""
    decided = Context(project).read(verdict)
    blocks = [row["sentence"] for row in decided.table("verdict").to_pylist() if row["topic"] == "block"]
    if not (blocks and decided.facts.decision and decided.facts.decision.decision == "test"):
        return False
    project.study_path.write_text(f"{project.study_path.read_text()}\n{blocks[0]}\n")
    return True


def weeks_to_play(project: Project) -> list[int]:
    """Those of the study's last experiment that its log lacks."""
    if not project.study.experiments or not (experiment := project.study.experiments[-1]).end:
        return []
    first, last = (
        (project.study.log.moment(day) - FIRST_MONDAY).days // 7 for day in (experiment.start, experiment.end)
    )
    events = project.study_path.with_name("events")
    return [week for week in range(first, last) if not (events / f"{monday_of(week)}.csv").exists()]


def play_week(project: Project, shop: Shop, week: int) -> None:
    """The lists are exported once, before the first week."""
    folder, experiment = project.study_path.parent, project.study.experiments[-1]
    with tempfile.TemporaryDirectory() as outside_the_store:
        if not (lists := folder / "exposures" / f".{experiment.name}.parquet").exists():
            export_experiment(project, f"{outside_the_store}/lists.parquet", experiment.name, SHOWN)
            lists.parent.mkdir(exist_ok=True)
            shutil.move(f"{outside_the_store}/lists.parquet", lists)
    write_experiment_week(shop, week, pd.read_parquet(lists), folder)
