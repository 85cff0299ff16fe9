"""`recsys demo`."""

from pathlib import Path
from typing import Annotated

import typer

from recsys_pipeline.cli.run import finish


def demo(
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: `.recsys/demo`.")] = None,
    scale: Annotated[float, typer.Option(min=0.05, help="How large the shop is.")] = 1.0,
) -> None:
    """Write a simulated shop's log and its study, run it, and check the objective against a simulated A/B test."""
    from recsys_pipeline.api.simulated import write_ab_test
    from recsys_pipeline.cli.output import err, progress_bars
    from recsys_pipeline.orchestration.runner import run_study
    from recsys_pipeline.pipeline.project import Project
    from recsys_pipeline.simulation.demo import DEMO_STORE, ONLINE, demo_shop, write_demo

    store = store or DEMO_STORE
    study = write_demo(store, scale)
    err.print(f"A simulated shop's log and study are in {study.parent}. Every figure below is simulated.")
    with Project(study, store) as project, progress_bars() as project.progress:
        if not (online := study.with_name(ONLINE)).exists() and not run_study(project, skip=["alignment"]):
            write_ab_test(project, demo_shop(scale), online)
        failures = run_study(project)
    finish(project, study, failures)
