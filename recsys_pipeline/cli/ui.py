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
    """Start the Dagster UI and daemon, with the history of `recsys run`. The next port serves the report."""
    from recsys_pipeline.cli.output import progress_bars
    from recsys_pipeline.orchestration.metadata import REPORT_URL
    from recsys_pipeline.orchestration.report_server import require_free_port, start_report_server, url_of
    from recsys_pipeline.orchestration.runs import prepare_history
    from recsys_pipeline.orchestration.status import WEBSERVER_URL
    from recsys_pipeline.pipeline.engine.project import Project
    from recsys_pipeline.store.store import REPORT

    require_free_port(host, port)
    with Project(study, store) as project, progress_bars() as project.progress:
        home = prepare_history(project)
    environment = os.environ | {
        "DAGSTER_HOME": home,
        "RECSYS_STUDY": str(project.study_path),
        "RECSYS_STORE": project.store.location,
        REPORT_URL: start_report_server(project.store.root / REPORT, host, port + 1),
        WEBSERVER_URL: url_of(host, port),
    }
    arguments = ["dev", "--module-name", "recsys_pipeline.definitions", "--host", host, "--port", str(port)]
    # A script's background job ignores SIGINT. Dagster gives SIGTERM the same handler, so nothing would stop it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, "-m", "recsys_pipeline.orchestration.services", *arguments], environment)
