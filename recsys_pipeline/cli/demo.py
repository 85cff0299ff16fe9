"""`recsys demo`."""

from pathlib import Path
from typing import Annotated

import typer

from recsys_pipeline.cli.run import finish

TESTS = 2


def demo(
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: `.recsys/demo`.")] = None,
    scale: Annotated[float, typer.Option(min=0.05, help="How large the shop is.")] = 1.0,
) -> None:
    """Write a simulated shop's log and its study, run it, and follow its plan through two simulated A/B tests."""
    from recsys_pipeline.api.simulated import run_planned_test
    from recsys_pipeline.cli.output import err, progress_bars
    from recsys_pipeline.cli.summary import advice_so_far
    from recsys_pipeline.orchestration.runner import run_study
    from recsys_pipeline.pipeline.project import Project
    from recsys_pipeline.simulation.demo import DEMO_STORE, ONLINE, demo_shop, write_demo

    store = store or DEMO_STORE
    study = write_demo(store, scale)
    err.print(f"A simulated shop's log and study are in {study.parent}. Every figure below is simulated.")
    with Project(study, store) as project, progress_bars() as project.progress:
        online = study.with_name(ONLINE)
        for number in range(1, 1 + (0 if online.exists() else TESTS)):
            if run_study(project, skip=["report"]):
                break
            err.print(f"\nBefore simulated A/B test {number}:", style="bold")
            err.print("\n".join(advice_so_far(project)))
            run_planned_test(project, demo_shop(scale), online, number)
        failures = run_study(project)
    finish(project, study, failures)
