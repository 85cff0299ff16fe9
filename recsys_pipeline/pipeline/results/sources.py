"""The user's tables as they were read, and the log by week."""

from typing import TypeVar

from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import CALENDAR, LogCalendar
from recsys_pipeline.sql import parquet
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.study.sources import Source
from recsys_pipeline.study.study import Study

S = TypeVar("S", bound=Source)

IDS = "_ids"  # file, role, id and events


class LogFacts(LogCalendar):
    left_out: int = 0  # rows outside the study's filter or dates, or duplicates


def _has_exposures(study: Study) -> bool:
    return any(experiment.exposures for experiment in study.experiments)


log_files = Asset(CALENDAR, "study", LogFacts)
items = Asset("items", "study", NoFacts, applies=lambda study: study.items is not None)
users = Asset("users", "study", NoFacts, applies=lambda study: study.users is not None)
further_tests = Asset("further_tests", "study", NoFacts, applies=lambda study: bool(study.tests))
impression_files = Asset("impression_files", "study", LogFacts, applies=lambda study: study.impressions.is_located)
exposure_files = Asset("exposure_files", "study", NoFacts, applies=_has_exposures)
id_joins = Asset("id_joins", "study", NoFacts)
raw_events = Asset("raw_events", "week", NoFacts)
sessions = Asset("sessions", "week", NoFacts)


def exposures_sql(context: Context, experiment: LiveExperiment) -> str | None:
    """Rows of time, user_id, item_id, variant and position. None until its files arrive."""
    if not (paths := context.read(exposure_files).paths(f"_{experiment.name}")):
        return None
    return f"(SELECT time, user_id, item_id, event AS variant, value AS position FROM {parquet(paths)})"


def arrived(context: Context, source: S) -> S | None:
    """A source that may come later, with those of its paths that have files by now."""
    if source.query:
        return source
    paths = tuple(path for path in source.path if context.has_files(path))
    return source.model_copy(update={"path": paths}) if paths else None
