"""The planner's steps as Dagster runs in this process."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby

import dagster as dg

from recsys_pipeline.orchestration.graph import build_definitions, job_name
from recsys_pipeline.orchestration.home import close_abandoned_runs, dagster_home, process_tag
from recsys_pipeline.orchestration.partitions import register_partitions
from recsys_pipeline.orchestration.planner import CheckError, Planner, Step
from recsys_pipeline.project.project import Project

RANGE_START, RANGE_END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_phases(planner: Planner, instance: dg.DagsterInstance | None) -> list[CheckError]:
    """Each phase is planned once the one before it has run. Gives the folds that failed their checks."""
    project, failures = planner.project, list[CheckError]()
    definitions = build_definitions(project, shared=True)
    with ExitStack() as stack:
        instance = instance or stack.enter_context(dg.DagsterInstance.from_config(str(dagster_home(project.store))))
        close_abandoned_runs(instance)
        for phase in planner.phases():
            if failures and not project.ready("folds", "validation"):
                break
            register_partitions(project, instance)
            for steps, tags in batches(project, planner.plan(phase)):
                assets = [dg.AssetKey(name) for name in dict.fromkeys(step.stage.name for step in steps)]
                job = definitions.resolve_job_def(job_name(phase))
                try:
                    job.execute_in_process(QUIET, instance, asset_selection=assets, tags=tags | process_tag())
                except CheckError as error:
                    if phase[0].scope != "fold":
                        raise
                    failures.append(error)
    return failures


def prepare_history(project: Project) -> str:
    """Dagster's home, with the store's partitions and no abandoned run, even if it is new and the store is not."""
    home = str(dagster_home(project.store))
    with dg.DagsterInstance.from_config(home) as instance:
        close_abandoned_runs(instance)
        register_partitions(project, instance)
    return home


def batches(project: Project, steps: Sequence[Step]) -> Iterator[tuple[list[Step], dict[str, str]]]:
    """One phase's steps as Dagster runs with their tags: one for each fold, and one for each stretch of weeks."""
    if not steps:
        return
    scope, stale = steps[0].stage.scope, {step.key for step in steps}
    if scope == "study":
        yield list(steps), {}
    elif scope == "fold":
        for key in sorted(stale):
            yield [step for step in steps if step.key == key], {"dagster/partition": key}
    else:
        for is_stale, weeks in groupby(project.keys(scope), stale.__contains__):
            if is_stale:
                stretch = list(weeks)
                tags = {RANGE_START: stretch[0], RANGE_END: stretch[-1]}
                yield [step for step in steps if step.key in stretch], tags
