"""Dagster's own storage, kept inside the store so that the CLI and the UI share one history."""

import os
import socket
import tempfile
from importlib.resources import files
from pathlib import Path

import dagster as dg
import psutil
from filelock import FileLock

from recsys_pipeline.errors import UserError
from recsys_pipeline.store.store import Store

PROCESS = "recsys/process"
POSTGRES_URL = "RECSYS_POSTGRES_URL"
POSTGRES = f"\nstorage:\n  postgres:\n    postgres_url:\n      env: {POSTGRES_URL}\n"


def dagster_home(store: Store) -> Path:
    """The folder, with a dagster.yaml that is written once and may then be edited."""
    store.create()
    url = os.environ.get(POSTGRES_URL)
    home = store.root / ("dagster-postgres" if url else "dagster")
    if url:
        _check_postgres(url)
    with FileLock(store.root / "dagster.lock"):
        if not home.exists():
            # Its databases are made aside, because a kill while they are set up would leave them unusable.
            with tempfile.TemporaryDirectory(dir=store.root, prefix=".new-") as aside:
                fresh = Path(aside) / "home"
                fresh.mkdir()
                settings = files(__package__).joinpath("dagster.yaml").read_text() + (POSTGRES if url else "")
                (fresh / "dagster.yaml").write_text(settings)
                with dg.DagsterInstance.from_config(str(fresh)) as instance:
                    instance.all_instigator_state()
                fresh.rename(home)
    return home


def _check_postgres(url: str) -> None:
    try:
        import psycopg2
    except ImportError:
        raise UserError(f"{POSTGRES_URL} needs an extra. Install 'recsys-pipeline[postgres]'.") from None
    rest = url.partition("://")[2]
    os.environ[POSTGRES_URL] = f"postgresql+psycopg2://{rest}"  # the one driver that Dagster works with
    try:
        psycopg2.connect(f"postgresql://{rest}", connect_timeout=10).close()
    except psycopg2.Error as error:
        raise UserError(f"{POSTGRES_URL}: {str(error).splitlines()[0]}. Start the server, or mend the URL.") from None


def process_tag() -> dict[str, str]:
    return {PROCESS: f"{socket.gethostname()}:{os.getpid()}"}


def close_abandoned_runs(instance: dg.DagsterInstance) -> None:
    """A run whose process was killed would stay "started" for ever, and hold up the queue."""
    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        host, _, pid = run.tags.get(PROCESS, "").rpartition(":")
        if host == socket.gethostname() and not psutil.pid_exists(int(pid)):
            instance.report_run_failed(run, "Its process ended before the run did.")
