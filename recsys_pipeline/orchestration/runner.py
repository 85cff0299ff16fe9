"""Bringing a whole study up to date through Dagster, with no daemon."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby

import dagster as dg

from recsys_pipeline.orchestration.graph import build_definitions, job_name
from recsys_pipeline.orchestration.home import close_abandoned_runs, dagster_home, process_tag
from recsys_pipeline.orchestration.partitions import register_partitions
from recsys_pipeline.orchestration.planner import CheckError, Planner, Step
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.watching import file_versions, note_seen

RANGE_START, RANGE_END = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def run_study(
    project: Project,
    skip: Collection[str] = (),
    requested: Collection[str] = (),
    instance: dg.DagsterInstance | None = None,
) -> list[CheckError]:
    """Run what is out of date. A fold that fails its checks is returned, and the other folds go on.

    `skip` names assets to leave, with all that reads them, and `requested` those to build in any case.
    """
    planner = Planner(project, skip, requested)
    failures: list[CheckError] = []
    with project.locked(), ExitStack() as stack:
        if not project.ready("trained_variants"):
            project.pool.warm()
        versions, definitions = file_versions(project), build_definitions(project, shared=True)
        instance = instance or stack.enter_context(dg.DagsterInstance.from_config(str(dagster_home(project.store))))
        close_abandoned_runs(instance)
        planner.forget_unused()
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
        note_seen(project, versions)
    return failures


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
