"""`recsys serve`."""

import os
import signal
import sys
import threading
from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument, VariantOption
from recsys_pipeline.errors import UserError


def serve(
    study: StudyArgument,
    store: StoreOption = None,
    variant: VariantOption = None,
    latest: Annotated[
        bool, typer.Option("--latest", help="Serve the fit on the whole log, which `recsys export` uses.")
    ] = False,
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give each user their list in this experiment of the study.")
    ] = None,
    host: Annotated[str, typer.Option(help="The API has no login, so think before leaving loopback.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    until_eof: Annotated[bool, typer.Option("--until-eof", hidden=True)] = False,  # so that it ends with its parent
) -> None:
    """Serve one variant over HTTP, as fitted for the latest fold. Prints its address once it is ready."""
    from recsys_pipeline.cli.output import err, warn
    from recsys_pipeline.pipeline.engine.context import Context
    from recsys_pipeline.pipeline.engine.ownership import require_own_store
    from recsys_pipeline.pipeline.engine.project import Project
    from recsys_pipeline.pipeline.results.serving import load_service
    from recsys_pipeline.serving import app
    from recsys_pipeline.serving.experiment_service import ExperimentService
    from recsys_pipeline.serving.service import Service

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    def announce(address: str) -> None:
        fit = (
            "on the whole log"
            if latest or experiment
            else f"for the fold {service.fold} (--latest serves the whole log's fit)"
        )
        err.print(f"Serving {service.variant}, fitted {fit}. The API's page is {address}/docs")
        print(address, flush=True)

    if until_eof:
        threading.Thread(target=follow_parent, daemon=True).start()
    project = Project(study, store)
    service: Service | ExperimentService
    if experiment and variant:
        raise UserError("an experiment has its own arms. Leave out --variant.")
    if experiment:
        from recsys_pipeline.api.experiments import experiment_service

        service, warnings = experiment_service(project, experiment)
        for warning in warnings:
            warn(warning)
    elif latest:
        from recsys_pipeline.api.launch import fit_on_whole_log

        service = Service(fit_on_whole_log(project, variant), project.study)
    else:
        require_own_store(project)
        service = load_service(Context(project), variant)
    app.serve(service, host, port, announce)
