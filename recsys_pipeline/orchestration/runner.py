"""Bringing a whole study up to date through Dagster, with no daemon."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from recsys_pipeline.pipeline.planner import CheckError, Planner
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stages.recommenders import trained_variants
from recsys_pipeline.pipeline.watching import file_versions, note_seen

if TYPE_CHECKING:
    from dagster import DagsterInstance


def run_study(
    project: Project,
    skip: Collection[str] = (),
    requested: Collection[str] = (),
    instance: "DagsterInstance | None" = None,
) -> list[CheckError]:
    """Run what is out of date. A fold that fails its checks is returned, and the other folds go on.

    `skip` names assets to leave, with all that reads them, and `requested` those to build in any case.
    """
    planner = Planner(project, skip, requested)
    failures: list[CheckError] = []
    with project.locked():
        if not project.store.keys(trained_variants.name):
            project.pool.warm()
        versions = file_versions(project)
        planner.forget_unused()
        if any(planner.plan(phase) for phase in planner.phases()):
            from recsys_pipeline.orchestration.runs import dagster_runs  # Dagster takes seconds to load

            with dagster_runs(planner, instance) as execute:
                failures = planner.update(execute)
        note_seen(project, versions)
    return failures
