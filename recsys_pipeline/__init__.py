"""Offline evaluation of recommenders that says what to A/B test, and how sure that is.

The names here are the public Python API. Everything in the sub-packages may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recsys_pipeline.api.contract import check_recommender as check_recommender
    from recsys_pipeline.api.evaluate import evaluate as evaluate
    from recsys_pipeline.api.model import FittedModel as FittedModel
    from recsys_pipeline.api.readout import readout as readout
    from recsys_pipeline.api.result import Result as Result
    from recsys_pipeline.api.study import OpenStudy as OpenStudy
    from recsys_pipeline.api.study import open_study as open_study
    from recsys_pipeline.errors import UserError as UserError
    from recsys_pipeline.metrics.own.contract import GainMetric as GainMetric
    from recsys_pipeline.models.core.base import NO_OPINION as NO_OPINION
    from recsys_pipeline.models.core.base import Config as Config
    from recsys_pipeline.models.core.base import Recommender as Recommender
    from recsys_pipeline.orchestration.component import StudyComponent as StudyComponent
    from recsys_pipeline.orchestration.definitions import study_definitions as study_definitions
    from recsys_pipeline.orchestration.resource import StudyResource as StudyResource
    from recsys_pipeline.splits.event_log import EventLog as EventLog
    from recsys_pipeline.splits.queries import Queries as Queries
    from recsys_pipeline.splits.training import Training as Training

# Imported on first use, so that `recsys --help` is quick.
_PUBLIC = {
    "evaluate": "api.evaluate",
    "Result": "api.result",
    "readout": "api.readout",
    "open_study": "api.study",
    "OpenStudy": "api.study",
    "FittedModel": "api.model",
    "check_recommender": "api.contract",
    "EventLog": "splits.event_log",
    "UserError": "errors",
    "Recommender": "models.core.base",
    "Config": "models.core.base",
    "NO_OPINION": "models.core.base",
    "GainMetric": "metrics.own.contract",
    "Training": "splits.training",
    "Queries": "splits.queries",
    "study_definitions": "orchestration.definitions",
    "StudyResource": "orchestration.resource",
    "StudyComponent": "orchestration.component",
}
__all__ = list(_PUBLIC)


def __dir__() -> list[str]:
    return sorted(__all__)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
