"""A study's Dagster definitions."""

from collections.abc import Iterator, Sequence

import dagster as dg

from recsys_pipeline.orchestration.assets import asset_of
from recsys_pipeline.orchestration.home import process_tag
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.project import Project


def job_name(phase: Sequence[AnyStage]) -> str:
    return phase[0].name + (f"_to_{phase[-1].name}" if len(phase) > 1 else "_job")


def build_definitions(project: Project, shared: bool = False) -> dg.Definitions:
    """With `shared`, runs in this process use the caller's project, and so its warm workers and progress bars."""
    planner = Planner(project)

    @dg.resource(description="The study and its store.")
    def opened(context: dg.InitResourceContext) -> Iterator[Project]:
        if context.instance and context.run:
            context.instance.add_run_tags(context.run.run_id, process_tag())
        with Project(project.study_path, project.store.location) as own:
            yield own

    return dg.Definitions(
        assets=[asset_of(stage, planner.inputs(stage)) for stage in planner.stages.values()],
        jobs=[dg.define_asset_job(job_name(phase), [stage.name for stage in phase]) for phase in planner.phases()],
        resources={"project": project if shared else opened},
        # A step in its own process costs seconds. The sweep has its own pool.
        executor=dg.in_process_executor,
    )
