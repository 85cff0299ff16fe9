"""The rest of a backfill, done by a run that is already under way.

Dagster would start a process for each fold and each stretch of the graph, which takes longer than a small study's work.
"""

import dagster as dg

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration import internals
from recsys_pipeline.orchestration.mirror import AssetPartition
from recsys_pipeline.orchestration.update import Update
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.pipeline.results.trials import trained_variants, warm_for_first_fits


class Backfill:
    def __init__(self, context: dg.AssetExecutionContext, update: Update, backfill_id: str) -> None:
        self._context, self._update, self._id = context, update, backfill_id
        self._planner, self._mirror = update.planner, update.mirror

    def carry_on(self, planned: set[AssetPartition]) -> None:
        """Build and report all for which it has started no run. What fails is left to fail in a run of its own."""
        if internals.unfinished_runs(self._context.instance, self._id) > 1:
            return  # the last of them will
        waiting = self._waiting(planned)
        if any(stage.asset is trained_variants for stage in waiting):
            warm_for_first_fits(self._planner.project)
        with internals.kept_open(self._context.instance), self._update.reporting(self._context.log):
            try:
                for stage, partitions in waiting.items():
                    self._build(stage, partitions)
            except Exception as error:
                kind = "a mistake" if isinstance(error, UserError) else type(error).__name__
                self._context.log.warning(f"{stage.name} met {kind}. A later run of this backfill says more.")

    def conclude_without(self, failed: AnyStage) -> None:
        """Dagster gives up on all that follows a failed fold, while the study makes do with the other folds."""
        stages = [stage for stage in self._waiting(set()) if stage.scope == "study"]
        if abandoned := [stage.asset for stage in stages if failed.name in self._planner.upstream[stage.name]]:
            self._planner.update(abandoned)
            self._update.note_if_done()

    def _waiting(self, planned: set[AssetPartition]) -> dict[AnyStage, list[str | None]]:
        """In the order of the graph. A partition that the study has lost is left to a step, which says so."""
        layout, unstarted = self._mirror.layout, internals.unstarted_in_backfill(self._context.instance, self._id)
        found = {
            stage: [
                partition
                for partition in self._mirror.partitions(stage)
                if (layout.key(stage), partition) in unstarted and (stage, partition) not in planned
            ]
            for stage in layout.stages
        }
        return {stage: partitions for stage, partitions in found.items() if partitions}

    def _build(self, stage: AnyStage, partitions: list[str | None]) -> None:
        keys = {partition: self._mirror.layout.store_keys(stage, partition) for partition in partitions}
        with self._mirror.as_the_runs_own({(stage, partition) for partition in partitions}) as unreported:
            self._update.build(stage, lambda: [key for of_one in keys.values() for key in of_one])
            for partition in partitions:  # those that were up to date before
                is_settled = all((stage, key) in self._planner.settled for key in keys[partition])
                if is_settled and (stage, partition) in unreported:
                    self._mirror.show(stage, partition)
