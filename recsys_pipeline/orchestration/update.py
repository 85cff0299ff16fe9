"""One run's work on a study: building through the planner, and telling Dagster what was built and why."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import dagster as dg

from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.mirror import Mirror
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.stages.history import history
from recsys_pipeline.pipeline.stages.sources import log_files
from recsys_pipeline.pipeline.watching import forget_seen, note_seen, watched_versions
from recsys_pipeline.splits.calendar import ALL

AssetPartition = tuple[AnyStage, str | None]


class Update:
    def __init__(self, layout: Layout, instance: dg.DagsterInstance, run_id: str | None = None) -> None:
        self.planner, self._instance, self._run_id = layout.planner, instance, run_id
        self.mirror = Mirror(instance, layout, run_id)
        self._versions = watched_versions(self.planner.project)  # taken first: what changes later is not seen yet

    @contextmanager
    def reporting(self, log: logging.Logger, planned: Collection[AssetPartition] = ()) -> Iterator[None]:
        """Inside the block, all that the planner settles or withdraws is shown, but for what the run has `planned`."""

        def on_settled(stage: AnyStage, key: str, reason: str | None) -> None:
            if reason:
                log.info(f"Built {stage.name}{'' if key == ALL else f' for {key}'}, because {reason}.")
                for warning in self.planner.project.require(stage.name, key).warnings:
                    log.warning(warning)
            if stage is log_files and reason:
                self.mirror = Mirror(self._instance, self.mirror.layout.again(), self._run_id)
            for partition in self._partitions_of(stage, key):
                if (stage, partition) not in planned:
                    self.mirror.show(stage, partition, reason)

        self.planner.on_settled = on_settled
        with self.planner.project.locked():
            try:
                yield
            finally:
                self._show_withdrawn(log, planned)

    def note_if_done(self) -> None:
        """Tell the sensors where nothing is left to do."""
        if not self.planner.failures and all(step[:2] in self.planner.settled for step in self.planner.plan()):
            note_seen(self.planner.project, self._versions)

    def show_in_history(self) -> None:
        """After an earlier fold is scored. The report would cost seconds for each fold, so it is left to the sensor."""
        forget_seen(self.planner.project)
        if self.planner.store.manifest(history.name, ALL):
            self.planner.update([history])

    def _partitions_of(self, stage: AnyStage, key: str) -> list[str | None]:
        layout = self.mirror.layout
        if stage not in layout.stages or stage.scope == "study":
            return [None]
        partitions = layout.partitions(stage)
        if stage.scope == "fold" or not partitions:
            return [key if partitions else None]
        # A week without events is settled with the one before it.
        later = [stored for stored in self.planner.project.keys("week") if stored > key]
        return [week for week in partitions if key <= week and (not later or week < later[0])]

    def _show_withdrawn(self, log: logging.Logger, planned: Collection[AssetPartition]) -> None:
        while self.planner.withdrawals:
            withdrawal = self.planner.withdrawals.pop(0)
            log.error(withdrawal.reason)
            cause, *followers = [
                (stage, partition)
                for stage, key in withdrawal.partitions
                for partition in self._partitions_of(stage, key)[:1] or [key]
            ]
            failed = [follower for follower in followers if self.mirror.is_green(*follower)]
            if cause not in planned:
                self.mirror.show_checks(*cause, withdrawal.checks)
                failed.insert(0, cause)
            if failed:
                self.mirror.show_failed(failed, withdrawal.reason)
