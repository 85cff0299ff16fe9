"""How a study appears in Dagster: its names, its assets and their partitions.

Weeks and folds are both weekly time windows, keyed by their Monday, so one backfill can span them. Which there are
depends on the log. Until it has been read, and where it has no times, assets have no partitions and stand for all.
"""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import chain

import dagster as dg

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.pipeline.results.export import export
from recsys_pipeline.pipeline.results.folds import folds
from recsys_pipeline.pipeline.results.leaderboard import leaderboard
from recsys_pipeline.pipeline.results.report import mlflow_run, report
from recsys_pipeline.pipeline.results.verdict import verdict
from recsys_pipeline.splits.calendar import ALL

WEEK = timedelta(weeks=1)
CONCLUSIONS = (leaderboard, verdict, export, report, mlflow_run)


class Layout:
    """A snapshot. A new week or a new section of the study makes another. `pinned` adds partitions, by asset."""

    def __init__(
        self,
        planner: Planner,
        key_prefix: Sequence[str] = (),
        upstream: Sequence[dg.AssetKey] = (),
        pinned: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.planner, self._project = planner, planner.project
        self._prefix, self._upstream, self._pinned = key_prefix, upstream, pinned or {}
        self.study_inputs = dg.AssetKey([*key_prefix, "study_inputs"])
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

    def follows_study_inputs(self, stage: AnyStage) -> bool:
        """Dagster marks only the direct readers of what has changed, so the study's conclusions count among them."""
        return not self.planner.inputs(stage) or stage.asset in CONCLUSIONS

    def outside_inputs(self, stage: AnyStage) -> list[dg.AssetKey]:
        """A host's assets may write any of the study's files, so all that read files follow them."""
        hosts = () if self.planner.inputs(stage) else self._upstream
        return [*hosts, *([self.study_inputs] if self.follows_study_inputs(stage) else [])]

    def input_keys(self, stage: AnyStage) -> list[dg.AssetKey]:
        return [*map(self.key, self.inputs(stage)), *self.outside_inputs(stage)]

    def again(self, planner: Planner | None = None) -> "Layout":
        """As the store is now, and with a newer planner, as the study is. It pins nothing."""
        return Layout(planner or self.planner, self._prefix, self._upstream)

    @property
    def version(self) -> str:
        study = self._project.study
        return fingerprint(
            self.all_partitions, study.log.timezone, study.automation, study.online and study.online.is_located
        )

    @property
    def all_partitions(self) -> dict[str, list[str]]:
        return {stage.name: self.partitions(stage) for stage in self.stages}

    def partitions(self, stage: AnyStage) -> list[str]:
        """Empty for an asset without partitions. A sealed holdout is no partition of the assets that would score it."""
        if stage not in self._partitions:
            keys = {"study": [], "week": self._weeks, "fold": self._folds}[stage.scope]
            keys = [key for key in keys if not self.planner.withheld(stage, key)]
            self._partitions[stage] = sorted({*keys, *self._pinned.get(stage.name, ())})
        return self._partitions[stage]

    def partitions_def(self, stage: AnyStage) -> dg.TimeWindowPartitionsDefinition | None:
        if not (keys := self.partitions(stage)):
            return None
        log, first, last = self._project.study.log, date.fromisoformat(keys[0]), date.fromisoformat(keys[-1])
        end, now = log.moment(last + WEEK), datetime.now(UTC)
        # Dagster plots the last weeks before today, whatever the end, so those after an old log are left out too.
        mondays = _mondays(first, max(last, date(now.year, 12, 31)) if end < now else last)
        return dg.TimeWindowPartitionsDefinition(
            start=keys[0],
            end=(last + WEEK).isoformat(),
            fmt="%Y-%m-%d",
            cron_schedule="0 0 * * 1",
            timezone=log.timezone,
            end_offset=max(0, math.ceil((end - now) / WEEK)),  # Dagster hides a week that is not over
            exclusions=[log.moment(day) for day in mondays if day.isoformat() not in keys],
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
        """The study's folds, and earlier ones that the store has kept or backfill_from offers, if the log has them."""
        study, current = self._project.study, self._project.keys("fold")
        if not current or current == [ALL]:
            return []
        earlier = {key for key in self._project.store.keys(folds.name) if key < current[-1]}
        length = WEEK * study.split.window_weeks
        start = date.fromisoformat(current[0]) - length
        since, weeks = study.automation.backfill_from, sorted(chain(*self._stored_weeks.values()))
        while since and start + length > since and start.isoformat() > weeks[0]:
            earlier.add(start.isoformat())
            start -= length

        def can_be_cut(fold: str) -> bool:
            end = (date.fromisoformat(fold) + length).isoformat()
            return weeks[0] < fold and any(fold <= week < end for week in weeks)

        return sorted({*current, *filter(can_be_cut, earlier)})


def _mondays(first: date, last: date) -> list[date]:
    return [first + WEEK * number for number in range((last - first) // WEEK + 1)]
