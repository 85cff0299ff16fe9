"""Compiling a function with numba. Every compiled function of the package goes through here."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from numba import njit

from recsys_pipeline.hashing.code import source_version

F = TypeVar("F", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[F], F]:
    """As `numba.njit`, without the GIL, and with a disk cache that cannot go stale.

    numba copies callees and constants into a function's machine code, but watches only the function's own file. It
    names cache files after `__qualname__`, so we add to that name a hash of all that the module imports.
    """

    def compile_lazily(function: F) -> F:
        function.__qualname__ += f"_{_version(function.__module__)}"
        compiled: Any = njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
            compiled.enable_caching()
        return compiled

    return compile_lazily


@cache
def _version(module: str) -> str:
    return source_version(module)[:12]
