"""Loading a user's model class, as its files are now."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.base import Recommender
from recsys_pipeline.store.code import Module, sources
from recsys_pipeline.store.fingerprint import PACKAGE

_loaded_from: dict[str, dict[str, Module]] = {}  # for each model's module, its sources when it was imported


def user_class(path: str) -> type[Recommender[Any]]:
    """`path` is `module:Class`."""
    _forget_if_edited(path.partition(":")[0] if ":" in path else path.rpartition(".")[0])
    # Python takes compiled code for fresh after an edit in the same second that keeps the file's size.
    usual, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        found = resolve_name(path)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        cure = "Write it as module:Class, with the module installed or beside the study."
        raise UserError(f"cannot import '{path}' ({type(error).__name__}: {error}). {cure}") from None
    finally:
        sys.dont_write_bytecode = usual
    if not (isinstance(found, type) and issubclass(found, Recommender)) or inspect.isabstract(found):
        raise UserError(f"'{path}' must be a subclass of recsys_pipeline.Recommender with `fit` and `score`.")
    return found


def is_users_family(family: str) -> bool:
    return bool(set(family) & set(".:"))


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """For a model's code that runs outside a worker, where `sys.exit()` would end the run as if all were well."""
    try:
        yield
    except (UserError, ValidationError):
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"{what} raised {type(error).__name__}: {error}. Mend the model's class.") from None


def _forget_if_edited(module: str) -> None:
    """A notebook or a Dagster server outlives edits, and would go on using the old class under the new version."""
    now = {
        name: found for name, found in sources(module).items() if found.file and name.partition(".")[0] != PACKAGE.name
    }
    is_edited = _loaded_from.get(module, now) != now
    is_another_file = any(name in sys.modules and sys.modules[name].__file__ != now[name].file for name in now)
    if is_edited or is_another_file:
        for name in now:
            sys.modules.pop(name, None)
    _loaded_from[module] = now
