"""Bringing a whole study up to date through Dagster, with no daemon."""

from collections.abc import Collection

from recsys_pipeline.pipeline.engine.ownership import other_owner
from recsys_pipeline.pipeline.engine.planner import CheckError, Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import note_seen, watched_versions
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.trials import warm_for_first_fits


def run_study(project: Project, skip: Collection[str] = (), requested: Collection[str] = ()) -> list[CheckError]:
    """Run what is out of date. A fold that fails its checks is returned, and the other folds go on.

    `skip` names assets to leave, with all that reads them, and `requested` those to build in any case.
    """
    planner = Planner(project, GRAPH, skip, requested)
    with project.locked():
        warm_for_first_fits(project)
        if other := other_owner(project):
            project.progress(f"Replacing the results of {other}", 1, 1)
        versions = watched_versions(project, for_a_run=True)
        planner.forget_unused()
        if any(planner.plan(phase) for phase in planner.phases()):
            from recsys_pipeline.orchestration.runs import run_update  # Dagster takes seconds to load

            run_update(planner, is_whole=not skip and not requested)
        elif not skip:
            note_seen(project, versions)
    return planner.failures
