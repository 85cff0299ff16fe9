"""Finding a user's own Python modules, and loading them as their files are now."""

import importlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pkgutil import resolve_name

import psutil

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import Module, sources
from recsys_pipeline.hashing.fingerprint import PACKAGE, fingerprint
from recsys_pipeline.hashing.opened import Opened, have_changed, noticing

_made_of: dict[str, set[str]] = {}  # for each module that was asked for, itself and the user's others that it imports
_loaded_from: dict[str, Module] = {}  # each module's source when it was imported
_opened_by: dict[str, Opened] = {}  # for each module, what has been opened on its behalf since then
_added: list[str] = []
_is_importing = ContextVar("is_importing", default=False)


def look_beside(folder: str) -> None:
    """Find modules in this study's folder, and no longer in another's, which may have modules of the same names."""
    if _added and (earlier := _added.pop()) in sys.path:
        sys.path.remove(earlier)
    if folder not in sys.path:
        sys.path.append(folder)
        _added.append(folder)
    importlib.invalidate_caches()


@contextmanager
def also_looking_in(folder: str) -> Iterator[None]:
    """For code that is named without a study."""
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(folder)


def load(place: str) -> object:
    """`place` is `module:name`."""
    _forget_if_edited(_module_of(place))
    try:
        with files_opened_by([place]), importing():
            return resolve_name(place)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        cure = "Write it as module:Class, with the module installed or beside the study."
        raise UserError(f"cannot import '{place}' ({type(error).__name__}: {error}). {cure}") from None


@contextmanager
def files_opened_by(places: Iterable[str], all_threads: bool = False) -> Iterator[Opened]:
    """What this code reads in the block, or has read before. It is filled when the block ends, even by an error.

    A module may keep what it has read, at its import or in a cache, and so use a file without opening it again.
    """
    modules, opened = {name for place in places for name in _users_sources(_module_of(place))}, Opened()
    if not modules:
        yield opened
        return
    try:
        with noticing(all_threads) as in_block:
            yield opened
    finally:
        for name in modules:
            _opened_by[name] = in_block | _opened_by.get(name, {})
            opened.update(_opened_by[name])


def code_version(place: str) -> str:
    """Of the module of `module:name`, with all that it imports but this package. Nothing is loaded for it."""
    module = _module_of(place)
    if module == "__main__":
        raise UserError(f"edits of '{place}' could not be noticed. Put it in a module of its own, beside the study.")
    return fingerprint({name: found.version for name, found in sources(module).items() if not _is_ours(name)})


def _module_of(place: str) -> str:
    return place.partition(":")[0] if ":" in place else place.rpartition(".")[0]


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == PACKAGE.name


def _users_sources(module: str) -> dict[str, Module]:
    return {name: found for name, found in sources(module).items() if found.file and not _is_ours(name)}


def _forget_if_edited(module: str) -> None:
    """A notebook or a Dagster server outlives edits, and would go on using the old class under the new version."""
    now = _users_sources(module)
    if any(_is_outdated(name, found) for name, found in now.items()):
        _forget(set(now))
    _loaded_from.update(now)
    _made_of[module] = set(now)


def _is_outdated(name: str, now: Module) -> bool:
    if have_changed(_opened_by.get(name, {})):
        return True
    if name not in sys.modules:
        return False
    if sys.modules[name].__file__ != now.file:
        return True
    if name in _loaded_from:
        return _loaded_from[name] != now
    # The user has imported it themselves, and may have done so before its last edit.
    return os.path.getctime(str(now.file)) >= psutil.Process().create_time()


def _forget(names: set[str]) -> None:
    """With the other code that uses any of these modules, which would hold on to what it took from them."""
    for name in names:
        for known in (sys.modules, _loaded_from, _opened_by):
            known.pop(name, None)
    sharing = [_made_of.pop(other) for other in list(_made_of) if _made_of[other] & names]
    for its_modules in sharing:
        _forget(its_modules)


@contextmanager
def importing() -> Iterator[None]:
    """Marks the time in which a user's module may be imported."""
    token = _is_importing.set(True)
    # Python takes compiled code for fresh after an edit in the same second that keeps the file's size.
    usual, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = usual
        _is_importing.reset(token)


def refuse_a_run_on_import() -> None:
    """It would wait for ever for the run that is importing the module."""
    if _is_importing.get():
        raise UserError('it runs a study when it is imported. Put that call under `if __name__ == "__main__":`')
