"""One run's work on a study: building through the planner, and telling Dagster what was built and why."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

import dagster as dg

from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.mirror import AssetPartition, Mirror
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.pipeline.engine.watching import note_seen, watched_versions
from recsys_pipeline.pipeline.results.leaderboard import history
from recsys_pipeline.pipeline.results.metrics import metrics
from recsys_pipeline.pipeline.results.sources import log_files
from recsys_pipeline.privacy import without_cells
from recsys_pipeline.splits.calendar import ALL


class Update:
    def __init__(self, layout: Layout, instance: dg.DagsterInstance, run_id: str | None = None) -> None:
        self.planner = layout.planner
        # Taken first: what changes later is not seen yet.
        self._versions = watched_versions(self.planner.project, for_a_run=True)
        self.mirror = Mirror(instance, layout, self._versions, run_id)
        self.mirror.show_study_inputs(self._versions)
        self.stepped: set[dg.AssetKey] = set()  # the assets whose steps have ended

    @contextmanager
    def reporting(self, log: logging.Logger, planned: Collection[AssetPartition] = ()) -> Iterator[None]:
        """Inside the block, all that the planner settles or withdraws is shown, but for what the run has `planned`."""

        def on_settled(stage: AnyStage, key: str, reason: str | None) -> None:
            if reason:
                log.info(f"Built {stage.name}{'' if key == ALL else f' for {key}'}, because {without_cells(reason)}.")
                for warning in self.planner.project.require(stage.name, key).warnings:
                    log.warning(without_cells(warning))
            if stage.asset is log_files and reason:
                self.mirror.move_to(self.mirror.layout.again())
            for partition in self._partitions_of(stage, key):
                if (stage, partition) not in planned:
                    self.mirror.show(stage, partition, reason)

        self.planner.on_settled = on_settled
        with self.planner.project.locked():
            try:
                yield
            finally:
                self._show_withdrawn(log, planned)

    def build(self, stage: AnyStage, keys: Callable[[], list[str]]) -> None:
        """Some partitions of one asset, with all that they read."""
        planner = self.planner
        planner.update([stage.asset], keys)
        has_earlier_folds = (
            stage.asset is metrics and set(keys()) - set(planner.project.keys("fold")) - self.failed_folds
        )
        if has_earlier_folds and planner.store.manifest(history.name, ALL):
            planner.update([history])  # the report would cost seconds for each fold, so it is left to the sensor
        if not any(stage.name in upstream for upstream in planner.upstream.values()):
            self.note_if_done()

    @property
    def failed_folds(self) -> set[str]:
        return {failure.key for failure in self.planner.failures} - {ALL}

    def note_if_done(self) -> None:
        """Tell the sensors where nothing is left to do. A fold that has failed its checks would only fail again."""
        left = {step.key for step in self.planner.plan() if step[:2] not in self.planner.settled}
        if left <= self.failed_folds:
            note_seen(self.planner.project, self._versions)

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
            log.error(reason := without_cells(withdrawal.reason))
            cause, *followers = [
                (stage, partition)
                for stage, key in withdrawal.partitions
                for partition in self._partitions_of(stage, key)[:1] or [key]
            ]
            # What has been built again without the failed fold stays green.
            failed = [each for each in followers if self.mirror.is_green(*each) and not self.mirror.held(*each)]
            if cause not in planned:
                self.mirror.show_checks(*cause, withdrawal.checks)
                failed.insert(0, cause)
            if failed:
                self.mirror.show_failed(failed, reason)
