"""Where worker processes come from.

Loading the libraries takes a worker seconds. So one process, the template, loads them and does nothing else, and each
worker is a fork of it. The caller itself is never forked: once it has threads, LightGBM hangs and numba aborts.
"""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import forkserver
from multiprocessing.context import BaseContext
from types import ModuleType


def worker_context() -> BaseContext:
    """Start the template unless it runs, without waiting for it."""
    if sys.platform == "linux":  # macOS's system libraries do not survive a fork
        forkserver.set_forkserver_preload([f"{__package__}.preload"])
        with suppress(OSError), _same_path():  # TMPDIR may be too long to name a socket
            forkserver.ensure_running()
            return multiprocessing.get_context("forkserver")
    return multiprocessing.get_context("spawn")


@contextmanager
def without_script() -> Iterator[None]:
    """A worker that starts in this block does not import the caller's script, which would run the study again.

    `multiprocessing` has no option for that. It goes by whether the main module has a file or a spec.
    """
    script = sys.modules["__main__"]
    stand_in = ModuleType("__main__")
    vars(stand_in).update({name: value for name, value in vars(script).items() if name not in ("__file__", "__spec__")})
    sys.modules["__main__"] = stand_in
    try:
        yield
    finally:
        sys.modules["__main__"] = script


@contextmanager
def _same_path() -> Iterator[None]:
    """The template must load the modules that this process has loaded, and Python 3.11 does not hand it the path."""
    wanted = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONSAFEPATH": "1"}
    earlier = {name: os.environ[name] for name in wanted if name in os.environ}
    os.environ.update(wanted)
    try:
        yield
    finally:
        for name in wanted:
            del os.environ[name]
        os.environ.update(earlier)
