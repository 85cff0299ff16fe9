"""Updates of a study in this process, recorded in the Dagster history that its store keeps."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.assets import RESOURCE, asset_of
from recsys_pipeline.orchestration.home import dagster_home
from recsys_pipeline.orchestration.internals import kept_open
from recsys_pipeline.orchestration.jobs import UPDATE, closing_stages, update_job
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.liveness import close_abandoned_runs, heartbeat, process_tag
from recsys_pipeline.orchestration.mirror import Mirror
from recsys_pipeline.orchestration.update import Update
from recsys_pipeline.pipeline.engine.planner import FoldsFailedError, Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import last_seen, watched_versions
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.privacy import RedactedError, RedactedFaultError

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
UNLOGGED = logging.Logger(__name__, logging.CRITICAL)


class _CallersStudy:
    """In place of a `StudyResource`, so that steps use the caller's planner, warm workers and progress bars."""

    def __init__(self, update: Update) -> None:
        self._update = update

    def update(self, *ignored: object) -> Update:
        return self._update


def run_update(planner: Planner, is_whole: bool) -> None:
    """A whole update is a run of `update_study`. Of any other, only the results are recorded."""
    layout = Layout(planner)
    with _history(planner.project) as instance:
        if not is_whole:
            with Update(layout, instance).reporting(UNLOGGED):
                planner.update()
            return
        run_id = str(uuid.uuid4())
        assets = dg.Definitions(
            assets=[asset_of(stage, layout) for stage in closing_stages(layout)],
            resources={RESOURCE: _CallersStudy(Update(layout, instance, run_id))},
        )
        job = dg.Definitions.merge(assets, update_job(layout)).resolve_job_def(UPDATE)
        with heartbeat(instance, run_id), suppress(FoldsFailedError):  # the planner has them
            try:
                job.execute_in_process(QUIET, instance, run_id=run_id, tags=process_tag())
            except (RedactedError, RedactedFaultError) as error:
                original = error.original
            else:
                return
            raise original  # outside `except`, so that it keeps its own causes, such as Ctrl-C or a full disk


def prepare_history(project: Project) -> str:
    """Dagster's home, with all that the store holds, even if the home is new and the store is not.

    The log is read first, since it decides the partitions. A mistake in it shows in the first run.
    """
    planner = Planner(project, GRAPH)
    with _history(project) as instance:
        if not project.weeks():
            with suppress(UserError), Update(Layout(planner), instance).reporting(UNLOGGED):
                planner.update([stage.asset for stage in planner.phases()[0]])
        mirror = Mirror(instance, Layout(planner), last_seen(project))
        with suppress(UserError):  # the sensor says why
            mirror.show_study_inputs(watched_versions(project))
        mirror.show_everything()
        return instance.root_directory


@contextmanager
def _history(project: Project) -> Iterator[dg.DagsterInstance]:
    with dg.DagsterInstance.from_config(str(dagster_home(project.store))) as instance, kept_open(instance):
        close_abandoned_runs(instance)
        yield instance
