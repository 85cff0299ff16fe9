"""Each stage as a Dagster asset with its checks.

A step first brings all that its asset reads up to date, so whatever was selected, no result rests on a stale one.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.metadata import check_fields, describe, report_links
from recsys_pipeline.orchestration.mirror import SIGNATURE
from recsys_pipeline.orchestration.update import AssetPartition, Update
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.planner import CheckError, FoldsFailedError
from recsys_pipeline.pipeline.stages.metrics import metrics
from recsys_pipeline.pipeline.stages.report import report

RESOURCE = "recsys_study"
MISTAKE = "recsys/mistake"  # tags a run that another try would fail in the same way
WEEKS_PER_RUN = 60

# Per-partition checks and backfill policies, for which pyproject.toml pins Dagster.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)


def asset_of(stage: AnyStage, layout: Layout) -> dg.AssetsDefinition:
    key, partitions, resource = layout.key(stage), layout.partitions_def(stage), layout.name(RESOURCE)
    deps = [
        dg.AssetDep(layout.key(source), partition_mapping=_mapping(stage, source, layout))
        for source in layout.inputs(stage)
    ]

    @dg.asset(
        key=key,
        description=stage.description,
        group_name=layout.name(stage.group),
        kinds={"html" if stage is report else "parquet"},
        metadata=report_links(layout.planner.store) if stage is report else None,
        deps=[*deps, *layout.host_inputs(stage)],
        partitions_def=partitions,
        # A backfill policy would break per-partition checks.
        backfill_policy=dg.BackfillPolicy.multi_run(WEEKS_PER_RUN)
        if partitions and stage.scope == "week" and not stage.checks
        else None,
        check_specs=[
            dg.AssetCheckSpec(
                name, asset=key, description=text, blocking=not stage.only_warns, partitions_def=partitions
            )
            for name, text in stage.checks.items()
        ],
        required_resource_keys={resource},
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        try:
            update = getattr(context.resources, resource).update(layout, context.instance, context.run.run_id)
            yield from _step(context, update, stage)
        except UserError as error:
            context.instance.add_run_tags(context.run.run_id, {MISTAKE: str(error)[:500]})
            raise

    return materialize


def _mapping(stage: AnyStage, source: AnyStage, layout: Layout) -> dg.PartitionMapping | None:
    """A fold follows its own week, so that a backfill's range means the same for both. Steps build earlier weeks."""
    if layout.partitions(stage) and layout.partitions(source):
        return dg.TimeWindowPartitionMapping(allow_nonexistent_upstream_partitions=True)
    return None


def _step(context: dg.AssetExecutionContext, update: Update, stage: AnyStage) -> Iterator[Any]:
    planner = update.planner
    if stage.name not in planner.stages:
        raise UserError(f"the study no longer has {stage.name}. Reload the definitions.")
    is_partitioned = context.has_partition_key or context.has_partition_key_range
    is_partitioned = is_partitioned and bool(context.assets_def.partitions_def)
    partitions: list[str | None] = [*sorted(context.partition_keys)] if is_partitioned else [None]
    with update.reporting(context.log, _planned(context, update, stage, partitions)):
        try:
            planner.update([stage], lambda: _store_keys(update, stage, partitions))
            asked = _store_keys(update, stage, partitions) if stage.scope == "fold" else []
            if failed := next((failure for failure in planner.failures if failure.key in asked), None):
                raise failed
        except CheckError as error:
            if error.stage is stage:
                # A blocking check would not stop a backfill or a later run. The withdrawn manifest does.
                yield from (dg.AssetCheckResult(**check_fields(check)) for check in error.checks)
            raise
        if stage is metrics and set(asked) - set(planner.project.keys("fold")):
            update.show_in_history()
        if not any(stage.name in upstream for upstream in planner.upstream.values()):
            update.note_if_done()
    # Dagster notes its inputs' versions before a step begins, and this step may have changed them.
    context.get_step_execution_context().fetch_external_input_asset_version_info()
    yield _result(context, update, stage, partitions)
    if len(partitions) > 1:  # one result cannot give each partition its own version
        for partition in partitions:
            update.mirror.show(stage, partition, _reason(update, stage, partition), again=True)
    if stage is report and planner.failures:
        raise FoldsFailedError(planner.failures)


def _store_keys(update: Update, stage: AnyStage, partitions: list[str | None]) -> list[str]:
    return [key for partition in partitions for key in update.mirror.layout.store_keys(stage, partition)]


def _planned(
    context: dg.AssetExecutionContext, update: Update, stage: AnyStage, partitions: list[str | None]
) -> set[AssetPartition]:
    """What the steps of this run report themselves."""
    layout, selected = update.mirror.layout, context.job_def.asset_layer.executable_asset_keys
    others = [other for other in layout.planner.stages.values() if layout.key(other) in selected]
    return {
        (other, partition) for other in others for partition in (partitions if layout.partitions(other) else [None])
    }


def _reason(update: Update, stage: AnyStage, partition: str | None) -> str | None:
    reasons = (update.planner.settled.get((stage, key)) for key in _store_keys(update, stage, [partition]))
    return next(filter(None, reasons), None)


def _result(
    context: dg.AssetExecutionContext, update: Update, stage: AnyStage, partitions: list[str | None]
) -> dg.MaterializeResult[None]:
    if len(partitions) > 1:
        return dg.MaterializeResult()
    held, reason = update.mirror.held(stage, partitions[0]), _reason(update, stage, partitions[0])
    if held is None:
        failures = update.planner.failures
        raise FoldsFailedError(failures) if failures else UserError(f"{stage.name} is sealed. Reload the definitions.")
    if not reason:
        context.log.info(f"{stage.name} is up to date: nothing that it read has changed.")
    # Where the asset stands for several partitions, each check shows its worst outcome.
    checks = sorted((check for manifest in held.manifests for check in manifest.checks), key=lambda c: not c.passed)
    return dg.MaterializeResult(
        metadata=describe(update.planner.store, stage, held.manifests, reason),
        check_results=[dg.AssetCheckResult(**check_fields(check)) for check in {c.name: c for c in checks}.values()],
        data_version=dg.DataVersion(held.version),
        tags={SIGNATURE: held.signature},
    )
