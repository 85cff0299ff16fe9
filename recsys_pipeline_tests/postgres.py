"""A PostgreSQL server on loopback, for as long as a test needs it."""

import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from recsys_pipeline_tests.support import free_port, needs, running, wait_for

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextmanager
def postgresql():
    """Yields its address."""
    programs = Path(needs(glob.glob("/usr/lib/postgresql/*/bin"), "Debian's postgresql")[-1])
    port, user = free_port(), {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, "postgres")
        create = [programs / "initdb", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(create, check=True, cwd=data, **user, **QUIET)
        serve = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", data, "-F"]
        with running(*serve, cwd=data, **user, **QUIET):
            ask = [programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)]
            wait_for(lambda: subprocess.run(ask, **QUIET).returncode == 0)
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
