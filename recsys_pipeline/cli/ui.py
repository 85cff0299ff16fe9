"""`recsys ui`."""

import os
import signal
import sys
from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument


def ui(
    study: StudyArgument,
    store: StoreOption = None,
    host: Annotated[str, typer.Option(help="The UI has no login, so think before leaving loopback.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
) -> None:
    """Start the Dagster UI and daemon, with the history of `recsys run`."""
    from recsys_pipeline.orchestration.runs import prepare_history
    from recsys_pipeline.pipeline.project import Project

    project = Project(study, store)
    environment = os.environ | {
        "DAGSTER_HOME": prepare_history(project),
        "RECSYS_STUDY": str(project.study_path),
        "RECSYS_STORE": project.store.location,
    }
    arguments = ["dev", "--module-name", "recsys_pipeline.definitions", "--host", host, "--port", str(port)]
    # A script's background job ignores SIGINT. Dagster gives SIGTERM the same handler, so nothing would stop it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, "-m", "dagster", *arguments], environment)
