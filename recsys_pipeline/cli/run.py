"""`recsys run`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recsys_pipeline.cli.options import JsonOption, StoreOption, StudyArgument
from recsys_pipeline.errors import UserError

if TYPE_CHECKING:
    from recsys_pipeline.pipeline.engine.project import Project


def run(
    study: StudyArgument,
    store: StoreOption = None,
    as_json: JsonOption = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would run and why, and change no result.")
    ] = False,
) -> None:
    """Bring all of a study's assets up to date, and show the verdict."""
    from recsys_pipeline.cli.output import progress_bars
    from recsys_pipeline.pipeline.engine.project import Project

    if dry_run:
        return _print_plan(Project(study, store), as_json)
    with Project(study, store) as project, progress_bars() as project.progress:
        from recsys_pipeline.orchestration.runner import run_study

        failures = run_study(project)
    return finish(project, study, failures, as_json)


def finish(project: "Project", study: Path, failures: Sequence[UserError], as_json: bool = False) -> None:
    from recsys_pipeline.cli.output import warn
    from recsys_pipeline.cli.summary import decision_summary, print_summary
    from recsys_pipeline.pipeline.results.report import show_report
    from recsys_pipeline.pipeline.results.trials import trial_counts

    for warning in project.warnings():
        warn(warning)
    report = show_report(project)
    if as_json:
        print(json.dumps(trial_counts(project) | {"report": report and str(report)} | decision_summary(project)))
    else:
        print_summary(project, report)
    if failures:
        raise UserError(f"{study}: " + "\n".join(map(str, failures)))


def _print_plan(project: "Project", as_json: bool) -> None:
    from recsys_pipeline.cli.output import err, print_rows
    from recsys_pipeline.pipeline.engine.dry_run import planned_steps
    from recsys_pipeline.pipeline.graph import GRAPH

    steps = planned_steps(project, GRAPH)
    if as_json:
        print(json.dumps({"steps": steps.to_pylist()}))
    elif steps.num_rows:
        print_rows(steps.to_reader())
        err.print("`fits` is the most that would be fitted, and `gb` the memory that the largest fit needs.")
    else:
        err.print("Everything is up to date.")
