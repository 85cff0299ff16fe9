"""Dagster's own storage, kept inside the store so that the CLI and the UI share one history."""

import atexit
import os
import shutil
import tempfile
from glob import has_magic
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import dagster as dg
from filelock import FileLock

from recsys_pipeline.errors import UserError
from recsys_pipeline.store.store import Store

POSTGRES_URL = "RECSYS_POSTGRES_URL"
POSTGRES = f"\nstorage:\n  postgres:\n    postgres_url:\n      env: {POSTGRES_URL}\n"
SPELLING = "Write it as postgresql://me:password@host:5432/recsys, and in the password % as %25, @ as %40 and / as %2F."
NO_ADDRESS = f"{POSTGRES_URL} holds no valid address. {SPELLING}"
CONNECTION_FAULTS = {
    "authentication failed": "the server refuses the login",
    "does not exist": "the server has no such database or user",
    "Connection refused": "no server listens there",
    "could not translate host name": "the host is unknown",
}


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
                with dg.DagsterInstance.from_config(str(_without_wildcards(fresh))) as instance:
                    instance.all_instigator_state()
                fresh.rename(home)
    return _without_wildcards(home)


def _without_wildcards(folder: Path) -> Path:
    """Dagster takes its home for a glob, so under a path with brackets it finds no dagster.yaml. It gets a link."""
    if not has_magic(str(folder)):
        return folder
    link = Path(tempfile.mkdtemp(prefix="recsys-")) / "dagster"
    link.symlink_to(folder)
    atexit.register(shutil.rmtree, link.parent)
    return link


def _check_postgres(url: str) -> None:
    """The driver's messages quote the address, or what it took for the host, so none is passed on."""
    if not find_spec("dagster_postgres"):
        raise UserError(f"{POSTGRES_URL} needs an extra. Install 'recsys-pipeline[postgres]'.")
    import psycopg2

    scheme, _, rest = url.partition("://")
    if not rest or not scheme.startswith("postgres") or rest.count("@") > 1:
        raise UserError(NO_ADDRESS)
    try:
        psycopg2.connect(f"postgresql://{rest}", connect_timeout=10).close()
    except (psycopg2.ProgrammingError, ValueError):
        raise UserError(NO_ADDRESS) from None
    except psycopg2.Error as error:
        cause = next((said for found, said in CONNECTION_FAULTS.items() if found in str(error)), "cannot connect")
        raise UserError(f"{POSTGRES_URL}: {cause}. Start the server, or mend the address. {SPELLING}") from None
    os.environ[POSTGRES_URL] = f"postgresql+psycopg2://{rest}"  # the one driver that Dagster works with
