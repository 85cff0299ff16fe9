"""`recsys demo`."""

from pathlib import Path
from typing import Annotated

import typer

from recsys_pipeline.cli.run import finish

MOST_TESTS = 2  # an interleaved one, and the split test that confirms its winner


def demo(
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: `.recsys/demo`.")] = None,
    scale: Annotated[float, typer.Option(min=0.05, help="How large the shop is.")] = 1.0,
) -> None:
    """Write a simulated shop's log and its study, run it, and follow its plan through simulated A/B tests."""
    from recsys_pipeline.api.demo import paste_plan, play_week, weeks_to_play
    from recsys_pipeline.cli.output import err, progress_bars
    from recsys_pipeline.cli.summary import advice_so_far
    from recsys_pipeline.orchestration.runner import run_study
    from recsys_pipeline.pipeline.engine.project import Project
    from recsys_pipeline.simulation.demo import DEMO_STORE, demo_shop, write_demo
    from recsys_pipeline.simulation.files import monday_of

    def say(project: Project, when: str) -> None:
        err.print(f"\n{when}:", style="bold")
        err.print("\n".join(advice_so_far(project)))

    store = store or DEMO_STORE
    study = write_demo(store, scale)
    err.print(f"A simulated shop's log and study are in {study.parent}. Every figure below is simulated.")
    with progress_bars() as progress:
        while True:
            with Project(study, store) as project:  # anew, since each plan changes the study
                project.progress, weeks = progress, weeks_to_play(project)
                for week in weeks:
                    play_week(project, demo_shop(scale), week)
                    if week != weeks[-1] and not run_study(project, skip=["report"]):
                        say(project, f"After the week of {monday_of(week)}")
                tests = len(project.study.experiments)
                if tests >= MOST_TESTS or run_study(project, skip=["report"]) or not paste_plan(project):
                    failures = run_study(project)
                    break
                say(project, "After that test" if tests else "From the log alone")
    finish(project, study, failures)
