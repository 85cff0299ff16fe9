"""Each stage as a Dagster asset with its checks."""

import warnings
from collections.abc import Iterator

import dagster as dg

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.internals import BACKFILL
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.metadata import report_links
from recsys_pipeline.orchestration.pinning import pin
from recsys_pipeline.orchestration.step import Step
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.pipeline.results.report import report
from recsys_pipeline.privacy import RedactedError, RedactedFaultError

RESOURCE = "recsys_study"
MISTAKE = "recsys/mistake"  # tags a run that another try would fail in the same way
WEEKS_PER_RUN = 60

# Per-partition checks and backfill policies, for which pyproject.toml pins Dagster.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)


def study_inputs(layout: Layout) -> dg.AssetSpec:
    description = (
        "All that the study reads: its own file, its tables, its models and the code. "
        "The sensors record each change, which marks the results as unsynced."
    )
    return dg.AssetSpec(layout.study_inputs, description=description, group_name=layout.name("logs"))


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
        kinds={"html" if stage.asset is report else "parquet"},
        metadata=report_links(layout.planner.store) if stage.asset is report else None,
        deps=[*deps, *layout.outside_inputs(stage)],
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
            if BACKFILL in context.run.tags:
                pin(update.planner.project, layout.all_partitions)
            yield from Step(context, update, stage).events()
        except UserError as error:
            failure: Exception = RedactedError(error)
        except Exception as error:
            failure = RedactedFaultError(error)
        else:
            return
        if isinstance(failure, RedactedError):
            context.instance.add_run_tags(context.run.run_id, {MISTAKE: str(failure)[:500]})
        raise failure

    return materialize


def _mapping(stage: AnyStage, source: AnyStage, layout: Layout) -> dg.PartitionMapping | None:
    """A fold follows its own week, so that a backfill's range means the same for both. Steps build earlier weeks."""
    if layout.partitions(stage) and layout.partitions(source):
        return dg.TimeWindowPartitionMapping(allow_nonexistent_upstream_partitions=True)
    return None
