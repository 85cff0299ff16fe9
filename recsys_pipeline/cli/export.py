"""`recsys export`."""

from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument
from recsys_pipeline.errors import UserError


def export(
    study: StudyArgument,
    output: Annotated[str, typer.Option(metavar="FILE", help="A .parquet or .csv file.", show_default=False)],
    store: StoreOption = None,
    variant: Annotated[list[str] | None, typer.Option(help="May be repeated. Default: the shortlist.")] = None,
    k: Annotated[int | None, typer.Option("--k", min=1, max=1000, help="How long lists are. Default: 20.")] = None,
    similar: Annotated[bool, typer.Option("--similar", help="Write each item's similar items instead.")] = False,
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write each user's one list in this experiment of the study.")
    ] = None,
) -> None:
    """Fit variants on every event up to the log's end, and write a list for every user or item page."""
    from recsys_pipeline.api import experiments, launch
    from recsys_pipeline.cli.output import out, progress_bars, warn
    from recsys_pipeline.pipeline.engine.project import Project

    if experiment and (variant or similar):
        raise UserError("an experiment has its own arms and lists. Leave out --variant and --similar.")
    with Project(study, store) as project, progress_bars() as project.progress:
        if experiment:
            exported = experiments.export_experiment(project, output, experiment, k)
        else:
            exported = launch.export(project, output, variant or (), k, similar)
    for warning in exported.warnings:
        warn(warning)
    learnt = f"all events before {exported.end:%Y-%m-%d %H:%M:%S} UTC" if exported.end else "all events"
    out.print(
        f"Wrote {exported.rows:,} rows to {output}, from {', '.join(exported.variants)}, fitted on {learnt}.",
        soft_wrap=True,
    )
