"""`recsys serve`."""

import os
import signal
import sys
import threading
from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument, VariantOption


def serve(
    study: StudyArgument,
    store: StoreOption = None,
    variant: VariantOption = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Serve the fit on the whole log, which `recsys export` uses.")
    ] = False,
    host: Annotated[str, typer.Option(help="The API has no login, so think before leaving loopback.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    until_eof: Annotated[bool, typer.Option("--until-eof", hidden=True)] = False,  # so that it ends with its parent
) -> None:
    """Serve one variant over HTTP, as fitted for the latest fold. Prints its address once it is ready."""
    from recsys_pipeline.cli.output import err
    from recsys_pipeline.pipeline.context import Context
    from recsys_pipeline.pipeline.project import Project
    from recsys_pipeline.pipeline.service import load_service
    from recsys_pipeline.pipeline.trust import require_own_store
    from recsys_pipeline.serving import app
    from recsys_pipeline.serving.service import Service

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def announce(address: str) -> None:
        fit = "on the whole log" if latest else f"for the fold {service.fold} (--latest serves the whole log's fit)"
        err.print(f"Serving {service.variant}, fitted {fit}. The API's page is {address}/docs")
        print(address, flush=True)

    if until_eof:
        threading.Thread(target=follow_parent, daemon=True).start()
    project = Project(study, store)
    if latest:
        from recsys_pipeline.api.launch import fit_on_whole_log

        service = Service(fit_on_whole_log(project, variant), project.study)
    else:
        require_own_store(project)
        service = load_service(Context(project), variant)
    app.serve(service, host, port, announce)
