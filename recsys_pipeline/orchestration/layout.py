"""How a study appears in Dagster: its names, its assets and their partitions.

Weeks and folds are both weekly time windows, keyed by their Monday, so one backfill can span them. Which there are
depends on the log. Until it has been read, and where it has no times, assets have no partitions and stand for all.
"""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

import dagster as dg

from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.stages.folds import folds
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.fingerprint import fingerprint

WEEK = timedelta(weeks=1)


class Layout:
    """A snapshot. A new week or a new section of the study makes another."""

    def __init__(self, planner: Planner, key_prefix: Sequence[str] = (), upstream: Sequence[dg.AssetKey] = ()) -> None:
        self.planner, self._project = planner, planner.project
        self._prefix, self._upstream = key_prefix, upstream
        self._partitions: dict[AnyStage, list[str]] = {}

    def key(self, stage: AnyStage) -> dg.AssetKey:
        return dg.AssetKey([*self._prefix, stage.name])

    def name(self, plain: str) -> str:
        """Of a job, sensor, group or resource."""
        return "_".join([*self._prefix, plain])

    @cached_property
    def stages(self) -> list[AnyStage]:
        """One that is built on request would read "never materialized" until someone has asked for it."""
        study, store = self._project.study, self._project.store
        return [
            stage for stage in self.planner.stages.values() if not stage.on_request(study) or store.keys(stage.name)
        ]

    def inputs(self, stage: AnyStage) -> list[AnyStage]:
        return [source for source in self.planner.inputs(stage) if source in self.stages]

    def host_inputs(self, stage: AnyStage) -> Sequence[dg.AssetKey]:
        """A host's assets may write any of the study's files, so all that read files follow them."""
        return () if self.planner.inputs(stage) else self._upstream

    def input_keys(self, stage: AnyStage) -> list[dg.AssetKey]:
        return [*map(self.key, self.inputs(stage)), *self.host_inputs(stage)]

    def again(self, planner: Planner | None = None) -> "Layout":
        """As the store is now, and with a newer planner, as the study is."""
        return Layout(planner or self.planner, self._prefix, self._upstream)

    @property
    def version(self) -> str:
        study = self._project.study
        assets = {stage.name: self.partitions(stage) for stage in self.stages}
        return fingerprint(assets, study.log.timezone, study.automation, study.online and study.online.path)

    def partitions(self, stage: AnyStage) -> list[str]:
        """Empty for an asset without partitions. A sealed holdout is no partition of the assets that would score it."""
        if stage not in self._partitions:
            keys = {"study": [], "week": self._weeks, "fold": self._folds}[stage.scope]
            self._partitions[stage] = [key for key in keys if not self.planner.withheld(stage, key)]
        return self._partitions[stage]

    def partitions_def(self, stage: AnyStage) -> dg.TimeWindowPartitionsDefinition | None:
        if not (keys := self.partitions(stage)):
            return None
        log, first, last = self._project.study.log, date.fromisoformat(keys[0]), date.fromisoformat(keys[-1])
        end = log.moment(last + WEEK)
        return dg.TimeWindowPartitionsDefinition(
            start=keys[0],
            end=(last + WEEK).isoformat(),
            fmt="%Y-%m-%d",
            cron_schedule="0 0 * * 1",
            timezone=log.timezone,
            end_offset=max(0, math.ceil((end - datetime.now(UTC)) / WEEK)),  # Dagster hides a week that is not over
            exclusions=[log.moment(day) for day in _mondays(first, last) if day.isoformat() not in keys],
        )

    def store_keys(self, stage: AnyStage, partition: str | None) -> list[str]:
        """What an asset partition stands for in the store. A week without events stands for nothing."""
        if partition is None:
            return [key for key in self._project.keys(stage.scope) if not self.planner.withheld(stage, key)]
        if stage.scope == "week":
            stored = list(self._stored_weeks)
            is_in_first = len(stored) > 1 and partition < stored[1]
            return stored[:1] if is_in_first else [key for key in stored if key == partition]
        return [partition]

    @cached_property
    def _stored_weeks(self) -> dict[str, list[str]]:
        return self._project.weeks()

    @cached_property
    def _weeks(self) -> list[str]:
        """The store's first partition holds the distant past. One week stands for it, unless a fold is older."""
        stored = self._stored_weeks
        if not stored or ALL in stored:
            return []
        first, *later = map(date.fromisoformat, stored)
        if not later:
            return list(stored)
        start = min([later[0] - WEEK, *map(date.fromisoformat, self._folds)])
        return [monday.isoformat() for monday in _mondays(max(start, first), later[-1])]

    @cached_property
    def _folds(self) -> list[str]:
        """The study's folds, those that the store has kept, and those that automation.backfill_from offers."""
        study, current = self._project.study, self._project.keys("fold")
        if not current or current == [ALL]:
            return []
        keys = {*current, *self._project.store.keys(folds.name)} - {ALL}
        length = WEEK * study.split.window_weeks
        start = date.fromisoformat(current[0]) - length
        since, first_week = study.automation.backfill_from, min(self._stored_weeks)
        while since and start + length > since and start.isoformat() > first_week:
            keys.add(start.isoformat())
            start -= length
        return sorted(keys)


def _mondays(first: date, last: date) -> list[date]:
    return [first + WEEK * number for number in range((last - first) // WEEK + 1)]
