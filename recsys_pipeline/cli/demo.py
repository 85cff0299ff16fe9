"""`recsys demo`."""

from pathlib import Path
from typing import Annotated

import typer

from recsys_pipeline.cli.run import run


def demo(
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: `.recsys/demo`.")] = None,
    scale: Annotated[float, typer.Option(min=0.05, help="How large the shop is.")] = 1.0,
) -> None:
    """Write a simulated shop's log and its study, and run it."""
    from recsys_pipeline.cli.output import err
    from recsys_pipeline.simulation.demo import DEMO_STORE, write_demo

    store = store or DEMO_STORE
    study = write_demo(store, scale)
    err.print(f"A simulated shop's log and study are in {study.parent}. Every figure below is simulated.")
    run(study, store)
