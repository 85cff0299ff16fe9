"""Named selections of a study's assets."""

from typing import TypeAlias

import dagster as dg
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.stages.search import search

AssetJob: TypeAlias = UnresolvedAssetJobDefinition

UPDATE = "update_study"


def update_job(layout: Layout) -> AssetJob:
    """Assets with different partitions cannot share a run. These have none, and their steps build what they read."""
    description = "Brings every asset up to date, and rebuilds none that already is."
    return _job(layout, UPDATE, closing_stages(layout), description)


def closing_stages(layout: Layout) -> list[AnyStage]:
    return [stage for stage in layout.planner.phases()[-1] if stage in layout.stages]


def phase_jobs(layout: Layout) -> list[AssetJob]:
    """A job for each stretch of the graph. Users' scripts name them, so they do not follow the order of the stages."""
    study, by_name = layout.planner.project.study, layout.planner.stages
    weekly = [stage for stage in layout.stages if stage.scope == "week"]
    by_fold = [stage for stage in layout.stages if stage.scope == "fold"]
    last_for_rankers = "mixing" if study.impressions.mix_random else "calibration"
    last = last_for_rankers if study.rankers and study.split.sealed else "metrics"
    opening = next(name for name in ("alignment", "power", "test_comparison") if name in by_name)
    jobs = {
        "variants_to_log_files": layout.planner.phases()[0],
        "raw_events_to_sessions": weekly,
        f"{opening}_to_report": closing_stages(layout),
    }
    if search.name in by_name:
        searched = [stage for stage in by_fold if search.name in layout.planner.upstream[stage.name]]
        earlier = [stage for stage in by_fold if stage not in searched]
        first = "folds_to_trained_rankers" if study.split.sealed else "folds_to_calibration"
        jobs[first if study.rankers else "folds_job"] = earlier
        jobs |= {"search_job": [search], f"trained_variants_to_{last}": searched}
    else:
        jobs[f"folds_to_{last}"] = by_fold
    return [_job(layout, name, stages) for name, stages in jobs.items()]


def _job(layout: Layout, name: str, stages: list[AnyStage], description: str | None = None) -> AssetJob:
    # While a holdout is sealed, the assets that would score it have fewer partitions, and cannot share the job.
    keys = [layout.key(stage) for stage in stages if layout.partitions(stage) == layout.partitions(stages[0])]
    # A step in its own process costs seconds. The sweep has its own pool.
    return dg.define_asset_job(layout.name(name), keys, description=description, executor_def=dg.in_process_executor)
