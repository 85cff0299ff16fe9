"""Offline evaluation of recommenders that says what to A/B test, and how sure that is.

The names here are the public Python API. Everything in the sub-packages may change.
"""

from importlib import import_module
from typing import Any

# Imported on first use, so that `recsys --help` is quick.
_PUBLIC = {
    "evaluate": "api.evaluate",
    "Result": "api.result",
    "UserError": "errors",
    "Recommender": "models.base",
    "Config": "models.base",
    "NO_OPINION": "models.base",
    "Training": "splits.training",
    "Queries": "splits.queries",
    "study_definitions": "orchestration.definitions",
    "StudyResource": "orchestration.resource",
    "StudyComponent": "orchestration.component",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
