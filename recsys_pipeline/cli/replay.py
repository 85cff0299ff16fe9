"""`recsys replay`."""

from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument, VariantOption
from recsys_pipeline.errors import UserError


def replay(
    study: StudyArgument,
    store: StoreOption = None,
    variant: VariantOption = None,
    clients: Annotated[int | None, typer.Option(min=1, max=64, help="Default: `serving.clients`, or 1.")] = None,
) -> None:
    """Start the server, send it the latest fold's queries, and store its latency. Exits 1 if a check fails."""
    from recsys_pipeline.cli.output import print_rows, progress_bars, warn
    from recsys_pipeline.orchestration.runner import run_study
    from recsys_pipeline.pipeline.engine.project import Project
    from recsys_pipeline.pipeline.results.report import show_report
    from recsys_pipeline.study.serving import Serving

    with Project(study, store) as project, progress_bars() as project.progress:
        stated = {key: value for key, value in (("variant", variant), ("clients", clients)) if value}
        serving = (project.study.serving or Serving()).model_copy(update=stated)
        project.study = project.study.model_copy(update={"serving": serving})
        if failures := run_study(project, requested=["replay"]):
            raise UserError(f"{study}: " + "\n".join(map(str, failures)))
    show_report(project)
    print_rows(project.table("replay", "replay").to_reader())
    failed = [check.message for check in project.require("replay").checks if not check.passed]
    for message in failed:
        warn(message)
    raise typer.Exit(bool(failed))
