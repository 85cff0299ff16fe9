"""The sensors, which ask for a run of `update_study` when anything that the study reads has changed."""

import os
import threading
from collections.abc import Callable
from time import time as now

import dagster as dg
import httpx
from pydantic import BaseModel

from recsys_pipeline.orchestration.assets import MISTAKE
from recsys_pipeline.orchestration.jobs import AssetJob, phase_jobs
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.liveness import UNDER_WAY, close_abandoned_runs
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.watching import last_seen, watched_versions

WEBSERVER_URL = "RECSYS_DAGSTER_URL"
ATTEMPTS = 3
SENSORS = {
    "log": ("new_log_files", "Updates the study when its files, the study file or its own models change."),
    "online": ("new_online_results", "Updates the verdict when online results arrive."),
}
RELOAD = "mutation($name: String!) { reloadRepositoryLocation(repositoryLocationName: $name) { __typename } }"

_one_study_at_a_time = threading.Lock()  # ticks run in threads, and a study's own models are found through sys.path


class Cursor(BaseModel):
    versions: dict[str, str] = {}
    since: float = 0.0  # when those were first seen
    attempts: int = 0


def sensors(
    layout: Layout, update: AssetJob, open_project: Callable[[], Project], closes_runs: bool
) -> list[dg.SensorDefinition]:
    study = layout.planner.project.study
    watched = ["log", *(["online"] if study.online and study.online.path else [])]
    return [_sensor(layout, update, open_project, group, closes_runs) for group in watched]


def _sensor(
    loaded: Layout, update: AssetJob, open_project: Callable[[], Project], group: str, closes_runs: bool
) -> dg.SensorDefinition:
    settings, loaded_version = loaded.planner.project.study.automation, loaded.version
    settle, keys, job = settings.settle.total_seconds(), set(map(loaded.key, loaded.stages)), update.name

    job_names = {job, *(phase.name for phase in phase_jobs(loaded))}

    def is_ours(run: dg.DagsterRun) -> bool:
        has_our_assets = bool(run.asset_selection) and keys >= set(run.asset_selection or ())
        return has_our_assets or run.job_name in job_names

    @dg.sensor(
        name=loaded.name(SENSORS[group][0]),
        description=SENSORS[group][1],
        job=update,
        minimum_interval_seconds=max(1, min(30, int(settle / 2))),
        default_status=dg.DefaultSensorStatus.RUNNING if settings.watch else dg.DefaultSensorStatus.STOPPED,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if closes_runs:
            close_abandoned_runs(context.instance, is_ours)
        unfinished = context.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.QUEUED, *UNDER_WAY]))
        if any(map(is_ours, unfinished)):
            return dg.SkipReason("Waiting for a run of this study to end.")
        with _one_study_at_a_time:
            project = open_project()
            versions, seen = watched_versions(project), last_seen(project)
            is_outdated = group == "log" and loaded.again(Planner(project)).version != loaded_version
        if is_outdated and _reload(context):
            return dg.SkipReason("Reloading the definitions, since the study's assets or partitions have changed.")
        cursor = Cursor.model_validate_json(context.cursor or "{}")
        # A run that the log starts takes in the online results too.
        has_changed = versions[group] != seen.get(group) and (group == "log" or versions["log"] == seen.get("log"))
        if cursor.versions != versions or not has_changed:
            cursor = Cursor(versions=versions, since=now())
        if not has_changed:
            hint = " Reload the definitions to see the newest weeks and assets." if is_outdated else ""
            refusal = f"No file has changed since the last whole update.{hint}"
        elif now() - cursor.since < settle:
            refusal = f"Something has changed. Waiting until no file has been written for {settle:g} seconds."
        else:
            refusal = _why_not_again(context.instance, job, cursor.attempts)
        cursor.attempts += not refusal
        context.update_cursor(cursor.model_dump_json())
        return dg.SkipReason(refusal) if refusal else dg.RunRequest()

    return watch


def _why_not_again(instance: dg.DagsterInstance, job: str, attempts: int) -> str:
    """Empty where an update should start. A failure is tried again, unless it would only repeat itself."""
    latest = next(iter(instance.get_runs(dg.RunsFilter(job_name=job), limit=1)), None)
    if not attempts or latest is None:
        return ""
    if latest.status is dg.DagsterRunStatus.CANCELED:
        outcome = "was cancelled"
    elif MISTAKE in latest.tags:
        outcome = f"failed: {latest.tags[MISTAKE].rstrip('.')}"
    elif attempts >= ATTEMPTS:
        outcome = f"did not finish in {attempts} tries"
    else:
        return ""
    return f"The results are out of date, because the update {outcome}. Change a file, or launch {job}, to try again."


def _reload(context: dg.SensorEvaluationContext) -> bool:
    """Dagster fixes assets and partitions when it loads them, and only its webserver can have them loaded again."""
    url, origin = os.environ.get(WEBSERVER_URL), context.code_location_origin
    if not url or not origin:
        return False
    body = {"query": RELOAD, "variables": {"name": origin.location_name}}
    httpx.post(f"{url.rstrip('/')}/graphql", json=body, timeout=50, trust_env=False).raise_for_status()
    return True
