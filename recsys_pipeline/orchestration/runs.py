"""The planner's steps as Dagster runs in this process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import dagster as dg

from recsys_pipeline.orchestration.graph import build_definitions, job_name
from recsys_pipeline.orchestration.home import close_abandoned_runs, dagster_home, process_tag
from recsys_pipeline.orchestration.partitions import register_partitions
from recsys_pipeline.pipeline.planner import Planner, Step
from recsys_pipeline.pipeline.project import Project

RANGE_START, RANGE_END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@contextmanager
def dagster_runs(planner: Planner, instance: dg.DagsterInstance | None) -> Iterator[Callable[[Sequence[Step]], None]]:
    """Gives what `Planner.update` takes to make a run of each batch of steps."""
    project = planner.project
    definitions = build_definitions(project, shared=True)
    jobs = {stage: job_name(phase) for phase in planner.phases() for stage in phase}
    with ExitStack() as stack:
        history = instance or stack.enter_context(dg.DagsterInstance.from_config(str(dagster_home(project.store))))
        close_abandoned_runs(history)

        def execute(steps: Sequence[Step]) -> None:
            register_partitions(project, history)
            stage, keys = steps[0].stage, sorted(step.key for step in steps)
            tags = {"week": {RANGE_START: keys[0], RANGE_END: keys[-1]}, "fold": {"dagster/partition": keys[0]}}
            assets = [dg.AssetKey(name) for name in dict.fromkeys(step.stage.name for step in steps)]
            job = definitions.resolve_job_def(jobs[stage])
            job.execute_in_process(
                QUIET, history, asset_selection=assets, tags=tags.get(stage.scope, {}) | process_tag()
            )

        yield execute


def prepare_history(project: Project) -> str:
    """Dagster's home, with the store's partitions and no abandoned run, even if it is new and the store is not."""
    home = str(dagster_home(project.store))
    with dg.DagsterInstance.from_config(home) as instance:
        close_abandoned_runs(instance)
        register_partitions(project, instance)
    return home
