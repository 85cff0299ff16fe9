"""`recsys freeze`."""

from recsys_pipeline.cli.options import StoreOption, StudyArgument
from recsys_pipeline.errors import UserError


def freeze(study: StudyArgument, store: StoreOption = None) -> None:
    """Record hashes of the protocol, the code and the fitted variants, so that the next run may score the holdout."""
    from recsys_pipeline.cli.output import out, progress_bars, warn
    from recsys_pipeline.orchestration.runner import run_study
    from recsys_pipeline.pipeline.engine.project import Project
    from recsys_pipeline.pipeline.results.seal import freeze_holdout

    with Project(study, store) as project, progress_bars() as project.progress:
        if not project.study.split.sealed:
            raise UserError(f"{study}: there is nothing to freeze. Set split.sealed = true.")
        with project.locked():
            run_study(project, skip=["seal"])
            seal = freeze_holdout(project)
    if seal["seen_before"]:
        warn("This holdout was scored before it was sealed, so all results will be labelled exploratory.")
    for part, value in seal["hashes"].items():
        out.print(f"{part}: {len(value) if part == 'variants' else value}")
    out.print("Frozen. `recsys run` now verifies these and opens the holdout.")
