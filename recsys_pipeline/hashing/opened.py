"""Noticing the files that a user's code opens, through Python's audit events. What C code opens raises none."""

import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from typing import Any, TypeAlias

from recsys_pipeline.hashing.fingerprint import PACKAGE, file_digest

Opened: TypeAlias = dict[str, str | None]  # the hash of each file when it was opened, or None if there was none

SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr/share", "/usr/lib")
# Code and libraries have versions of their own.
CODE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")
CODE_FOLDERS = ("__pycache__", "site-packages", "dist-packages", ".dist-info", ".egg-info")
REWRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL


@dataclass(eq=False)
class _Notes:
    read: Opened = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    writable: set[str] = field(default_factory=set)

    def inputs(self) -> Opened:
        """What the code itself has written or removed is its scratch space."""
        return {
            path: digest
            for path, digest in list(self.read.items())
            if path not in self.written and (path not in self.writable or digest_of(path) == digest)
        }


_of_this_thread: ContextVar[tuple[_Notes, ...]] = ContextVar("notes", default=())
_of_all_threads: list[_Notes] = []
_is_hashing = ContextVar("is_hashing", default=False)


@contextmanager
def noticing(all_threads: bool = False) -> Iterator[Opened]:
    """What it gives is filled when the block ends, even by an error. `all_threads` suits a process with one job."""
    _start_listening()
    notes, opened = _Notes(), Opened()
    token = _of_this_thread.set((*_of_this_thread.get(), notes))
    if all_threads:
        _of_all_threads.append(notes)
    try:
        yield opened
    finally:
        _of_this_thread.reset(token)
        if all_threads:
            _of_all_threads.remove(notes)
        opened.update(notes.inputs())


def digest_of(path: str) -> str | None:
    """None for all but a plain file that can be read. To read a pipe would take from it what its reader waits for."""
    token = _is_hashing.set(True)
    try:
        return file_digest(path) if os.path.isfile(path) else None
    except OSError:
        return None
    finally:
        _is_hashing.reset(token)


def have_changed(opened: Mapping[str, str | None]) -> bool:
    return any(digest_of(path) != digest for path, digest in opened.items())


@cache
def _start_listening() -> None:
    """A hook cannot be removed, so a process that runs no user's code never gets one."""
    _foreign_folders()  # finding them may open files
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect", "os.rename", "os.remove") or _is_hashing.get():
        return
    listeners = {*_of_this_thread.get(), *_of_all_threads}
    if not listeners or not (path := _users_path(arguments[1 if event == "os.rename" else 0])):
        return
    flags = {"sqlite3.connect": os.O_RDWR, "os.rename": REWRITING, "os.remove": REWRITING}.get(event) or arguments[2]
    for notes in listeners:
        if flags & REWRITING:
            notes.written.add(path)
        elif path not in notes.read and path not in notes.written and not os.path.isdir(path):
            notes.read[path] = digest_of(path)
        if flags & os.O_RDWR:
            notes.writable.add(path)


def _users_path(name: Any) -> str | None:
    with suppress(TypeError, ValueError, OSError):  # an error here would become that of the call to `open`
        if (given := os.fsdecode(name)) == ":memory:" or given.startswith("<") or "\0" in given:
            return None
        path = os.path.abspath(given)
        is_code = path.endswith(CODE_SUFFIXES) or any(part.endswith(CODE_FOLDERS) for part in PurePath(path).parts)
        return None if is_code or path in sys.path or path.startswith(_foreign_folders()) else path
    return None


@cache
def _foreign_folders() -> tuple[str, ...]:
    folders = [*SYSTEM_FOLDERS, str(PACKAGE), sysconfig.get_path("stdlib"), os.path.join(sys.base_prefix, "share")]
    return tuple(os.path.join(folder, "") for folder in folders)
