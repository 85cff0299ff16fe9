"""Keeping the UI true between runs: what is out of date, and which assets and partitions there are."""

import os
import threading
from collections.abc import Callable
from typing import NamedTuple

import dagster as dg
import httpx

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration import internals
from recsys_pipeline.orchestration.jobs import UPDATE
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.liveness import UNDER_WAY, close_abandoned_runs
from recsys_pipeline.orchestration.mirror import Mirror
from recsys_pipeline.orchestration.pinning import unpin
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import last_seen, watched_versions
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.privacy import RedactedFaultError, without_cells

WEBSERVER_URL = "RECSYS_DAGSTER_URL"
RELOAD = "mutation($name: String!) { reloadRepositoryLocation(repositoryLocationName: $name) { __typename } }"
UNSUCCESSFUL = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED])

_one_study_at_a_time = threading.Lock()  # ticks run in threads, and a study's own models are found through sys.path


class Look(NamedTuple):
    versions: dict[str, str]  # of what the study reads now
    seen: dict[str, str]  # those with which all results are up to date, if any
    needs_reload: bool


class StudyStatus:
    """What all sensors of a study do first."""

    def __init__(self, loaded: Layout, open_project: Callable[[], Project], closes_runs: bool) -> None:
        self._loaded, self._open_project, self._closes_runs = loaded, open_project, closes_runs
        self._loaded_version, self._keys = loaded.version, set(map(loaded.key, loaded.stages))
        self._mirrored: tuple[object, ...] = ()
        self._reloading = threading.Lock()

    def look(self, context: dg.SensorEvaluationContext) -> Look | dg.SkipReason:
        """Look at the study and show its state. Gives a reason where no update may start now."""
        if self._is_busy(context.instance):
            return dg.SkipReason("Waiting for a run of this study to end.")
        with _one_study_at_a_time:
            try:
                look: Look | RedactedFaultError = self._show(context.instance)
            except UserError as error:
                cause = without_cells(str(error))
                Mirror(context.instance, self._loaded, {}).show_study_inputs({"error": cause})
                return dg.SkipReason(f"The results may be out of date, and that cannot be checked: {cause}")
            except Exception as error:
                look = RedactedFaultError(error)
        if isinstance(look, RedactedFaultError):
            raise look
        if look.needs_reload and self._reload(context):
            return dg.SkipReason("Reloading the definitions, since the study's assets or partitions have changed.")
        return look

    def _is_busy(self, instance: dg.DagsterInstance) -> bool:
        """A backfill would fail if its partitions were reloaded under it."""
        if self._closes_runs:
            close_abandoned_runs(instance, self._is_ours)
        unfinished = instance.get_run_records(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *UNDER_WAY]))
        is_running = any(self._is_ours(record.dagster_run) for record in unfinished)
        return is_running or bool(self._keys & internals.assets_being_backfilled(instance))

    def _is_ours(self, run: dg.DagsterRun) -> bool:
        has_our_assets = bool(run.asset_selection) and self._keys >= set(run.asset_selection or ())
        return has_our_assets or run.job_name == self._loaded.name(UPDATE)

    def _show(self, instance: dg.DagsterInstance) -> Look:
        project = self._open_project()
        unpin(project)
        versions, seen = watched_versions(project), last_seen(project)
        layout = self._loaded.again(Planner(project, GRAPH))
        mirror = Mirror(instance, layout, versions)
        mirror.show_study_inputs(versions)
        # A run that failed or was cancelled leaves its assets red, even where it has changed no result.
        state = (versions, [record.dagster_run.run_id for record in instance.get_run_records(UNSUCCESSFUL, limit=1)])
        if versions == seen and state != self._mirrored:
            mirror.show_everything()
        self._mirrored = state if versions == seen else ()
        return Look(versions, seen, layout.version != self._loaded_version)

    def _reload(self, context: dg.SensorEvaluationContext) -> bool:
        """Dagster fixes assets and partitions when it loads them, and only its webserver can have them loaded again."""
        url, location = os.environ.get(WEBSERVER_URL), internals.location_name(context)
        if not url or not location:
            return False
        if self._reloading.acquire(blocking=False):  # or else another sensor has asked already
            try:
                body = {"query": RELOAD, "variables": {"name": location}}
                httpx.post(f"{url.rstrip('/')}/graphql", json=body, timeout=50, trust_env=False).raise_for_status()
            finally:
                self._reloading.release()
        return True
