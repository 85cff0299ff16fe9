"""Each stage as a Dagster asset with its checks."""

import warnings
from collections.abc import Iterator

import dagster as dg

from recsys_pipeline.orchestration.metadata import check_result, describe
from recsys_pipeline.orchestration.partitions import PARTITIONS, register_partitions
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.planner import CheckError, Planner
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stages.report import show_report
from recsys_pipeline.splits.calendar import ALL

WEEKS_PER_RUN = 60

# Per-partition checks and backfill policies, for which pyproject.toml pins Dagster.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)


def asset_of(stage: AnyStage, deps: list[AnyStage]) -> dg.AssetsDefinition:
    partitions = PARTITIONS.get(stage.scope)

    @dg.asset(
        name=stage.name,
        description=stage.description,
        group_name=stage.group,
        kinds={"parquet"},
        deps=[dg.AssetDep(dep.name, partition_mapping=_mapping(stage, dep)) for dep in deps],
        partitions_def=partitions,
        # A backfill policy would break per-partition checks, which weekly assets do not have.
        backfill_policy=dg.BackfillPolicy.multi_run(WEEKS_PER_RUN) if stage.scope == "week" else None,
        check_specs=[
            dg.AssetCheckSpec(name, asset=stage.name, description=text, partitions_def=partitions)
            for name, text in stage.checks.items()
        ],
        required_resource_keys={"project"},
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        project: Project = context.resources.project
        keys = sorted(context.partition_keys) if partitions else [ALL]
        planner = Planner(project)
        for key in keys:
            try:
                manifest, built = planner.materialize(stage, key)
            except CheckError as error:
                # A blocking check would not stop a backfill or a later run. The withdrawn manifest does.
                yield from (check_result(stage.name, check) for check in error.checks)
                raise
            if len(keys) > 1:
                context.add_asset_metadata(describe(project.store, manifest, bool(built)), partition_key=key)
                project.progress(f"Building {stage.name}", keys.index(key) + 1, len(keys))
        show_report(project)
        if stage.name == "log_files":
            register_partitions(project, context.instance)
        yield dg.MaterializeResult(
            metadata=describe(project.store, manifest, bool(built)) if len(keys) == 1 else None,
            check_results=[check_result(stage.name, check) for check in manifest.checks],
        )

    return materialize


def _mapping(stage: AnyStage, dep: AnyStage) -> dg.PartitionMapping | None:
    """A fold or a session may read any earlier week. Partitions that turn out to be up to date cost nothing."""
    return dg.AllPartitionMapping() if dep.scope == "week" and stage.scope == "fold" else None
