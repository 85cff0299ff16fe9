"""One asset's step in a run.

It first brings all that its asset reads up to date, so whatever was selected, no result rests on a stale one.
"""

from collections.abc import Iterator

import dagster as dg

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration import internals
from recsys_pipeline.orchestration.backfill import Backfill
from recsys_pipeline.orchestration.metadata import check_fields, describe
from recsys_pipeline.orchestration.mirror import AssetPartition
from recsys_pipeline.orchestration.update import Update
from recsys_pipeline.pipeline.engine.planner import CheckError, FoldsFailedError
from recsys_pipeline.pipeline.engine.stage import AnyStage

NOT_ON_OFFER = "the log or the study has changed, and this is no longer a partition of it"


class Step:
    def __init__(self, context: dg.AssetExecutionContext, update: Update, stage: AnyStage) -> None:
        self._context, self._update, self._stage = context, update, stage
        self._planner, self._mirror = update.planner, update.mirror
        backfill_id = context.run.tags.get(internals.BACKFILL)
        self._backfill = Backfill(context, update, backfill_id) if backfill_id else None
        is_partitioned = context.assets_def.partitions_def and (
            context.has_partition_key or context.has_partition_key_range
        )
        self._partitions: list[str | None] = [*sorted(context.partition_keys)] if is_partitioned else [None]

    def events(self) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        stage = self._stage
        if stage.name not in self._planner.stages:
            raise UserError(f"the study no longer has {stage.name}. Reload the definitions.")
        with self._update.reporting(self._context.log, self._planned()):
            try:
                self._build()
            except CheckError as error:
                if error.stage is stage:
                    # A blocking check would not stop a backfill or a later run. The withdrawn manifest does.
                    yield from (dg.AssetCheckResult(**check_fields(check)) for check in error.checks)
                if self._backfill and error.key in self._update.failed_folds:
                    self._backfill.conclude_without(stage)
                raise
        yield self._result()
        # One result cannot give each partition its own version, and it leaves their checks without an outcome.
        if self._stands_for_several():
            for partition in self._mirror.partitions(stage) if self._partitions == [None] else self._partitions:
                self._mirror.show(stage, partition, self._reason(partition), again=True)
        self._update.stepped.add(self._context.asset_key)
        if self._backfill and self._update.stepped == internals.assets_of_run(self._context):
            self._backfill.carry_on(self._planned())

    def _build(self) -> None:
        self._update.build(self._stage, self._store_keys)
        folds = set(self._store_keys()) if self._stage.scope == "fold" else set()
        failures = [failure for failure in self._planner.failures if failure.key in folds]
        if failures and len(failures) == len(folds):
            raise failures[0]

    def _is_on_offer(self, partition: str | None) -> bool:
        """The definitions may be older than the log. A week that has gone is simply one without events."""
        return partition is None or self._stage.scope != "fold" or partition in self._mirror.partitions(self._stage)

    def _stands_for_several(self) -> bool:
        is_whole_asset = self._partitions == [None] and bool(self._mirror.layout.partitions(self._stage))
        return is_whole_asset or len(self._partitions) > 1

    def _store_keys(self) -> list[str]:
        partitions = filter(self._is_on_offer, self._partitions)
        return [key for partition in partitions for key in self._mirror.layout.store_keys(self._stage, partition)]

    def _planned(self) -> set[AssetPartition]:
        """What the steps of this run report themselves."""
        layout, selected = self._mirror.layout, internals.assets_of_run(self._context)
        return {
            (stage, partition)
            for stage in self._planner.stages.values()
            if layout.key(stage) in selected
            for partition in (self._partitions if layout.partitions(stage) else [None])
        }

    def _reason(self, partition: str | None) -> str | None:
        keys = self._mirror.layout.store_keys(self._stage, partition)
        return next(filter(None, (self._planner.settled.get((self._stage, key)) for key in keys)), None)

    def _result(self) -> dg.MaterializeResult[None]:
        stage, (partition, *others) = self._stage, self._partitions
        if others:
            return dg.MaterializeResult()
        if not self._is_on_offer(partition):
            return self._passed_over(partition)
        held, reason = self._mirror.held(stage, partition, self._update.failed_folds), self._reason(partition)
        if held is None:
            if self._planner.failures:
                raise FoldsFailedError(self._planner.failures)
            raise UserError(f"{stage.name} is sealed. Reload the definitions.")
        if not reason:
            self._context.log.info(f"{stage.name} is up to date: nothing that it read has changed.")
        # Where the asset stands for several partitions, each check shows its worst outcome.
        checks = sorted((check for manifest in held.manifests for check in manifest.checks), key=lambda c: not c.passed)
        return dg.MaterializeResult(
            metadata=describe(self._planner.store, stage, held.manifests, reason),
            check_results=[dg.AssetCheckResult(**check_fields(c)) for c in {c.name: c for c in checks}.values()],
            data_version=dg.DataVersion(held.version),
            tags=self._mirror.tags(stage, held),
        )

    def _passed_over(self, partition: str | None) -> dg.MaterializeResult[None]:
        """A backfill goes on only after an event. The partition leaves the UI when the definitions are reloaded."""
        if not self._backfill:
            raise UserError(f"{self._stage.name} for {partition}: {NOT_ON_OFFER}. Reload the definitions.")
        note = f"Nothing was built or checked: {NOT_ON_OFFER}."
        checks = [dg.AssetCheckResult(check_name=name, passed=True, description=note) for name in self._stage.checks]
        return dg.MaterializeResult(metadata={"status": note}, check_results=checks)
