"""`recsys run`."""

import json

from recsys_pipeline.cli.options import JsonOption, StoreOption, StudyArgument
from recsys_pipeline.errors import UserError


def run(study: StudyArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Bring all of a study's assets up to date, and show the leaders."""
    from recsys_pipeline.cli.output import progress_bars, warn
    from recsys_pipeline.project.project import Project

    with Project(study, store) as project, progress_bars() as project.progress:
        from recsys_pipeline.orchestration.runner import run_study

        failures = run_study(project)

    from recsys_pipeline.cli.summary import print_summary
    from recsys_pipeline.project.sweeping import trial_counts

    for warning in project.warnings():
        warn(warning)
    if as_json:
        print(json.dumps(trial_counts(project) | {"report": None}))
    else:
        print_summary(project)
    if failures:
        raise UserError(f"{study}: " + "\n".join(map(str, failures)))
