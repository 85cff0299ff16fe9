"""Loading a user's model class, as its files are now."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.core.base import Recommender
from recsys_pipeline.user_code import load


def user_class(path: str) -> type[Recommender[Any]]:
    """`path` is `module:Class`."""
    found = load(path)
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
