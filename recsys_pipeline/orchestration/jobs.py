"""The job that brings a whole study up to date."""

import dagster as dg

from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.pipeline.engine.stage import AnyStage

UPDATE = "update_study"


def update_job(layout: Layout) -> dg.Definitions:
    """Assets with different partitions cannot share a run. These have none, and their steps build what they read."""
    job = dg.define_asset_job(
        layout.name(UPDATE),
        [layout.key(stage) for stage in closing_stages(layout)],
        description="Brings every asset up to date, and rebuilds none that already is.",
        executor_def=dg.in_process_executor,  # a step in its own process costs seconds, and the sweep has its own pool
    )
    return dg.Definitions(jobs=[job])


def closing_stages(layout: Layout) -> list[AnyStage]:
    return [stage for stage in layout.planner.phases()[-1] if stage in layout.stages]
