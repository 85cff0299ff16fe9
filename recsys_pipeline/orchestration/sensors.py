"""The sensors. One only marks what is out of date, and the others ask for a run of `update_study`."""

from collections.abc import Callable
from time import time as now

import dagster as dg
from pydantic import BaseModel

from recsys_pipeline.orchestration.assets import MISTAKE
from recsys_pipeline.orchestration.jobs import UPDATE
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.status import Look, StudyStatus
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import watched_sources

ATTEMPTS = 3
LONGEST_WAIT = 10  # times `settle`, since a busy shop's log is never still
TICK_SECONDS = 30
SERVER_TICK_SECONDS = 600  # each tick scans a database server's rows, and this sensor runs even with `watch = false`
UPDATING_SENSORS = {
    "log": ("new_log_files", "Updates the study when its files, the study file or its own models change."),
    "online": ("new_online_results", "Updates the verdict when online results arrive."),
}


class Cursor(BaseModel):
    versions: dict[str, str] = {}
    since: float = 0.0  # when those were first seen
    waiting_since: float | None = None  # when the first change was seen for which no run has started
    attempts: int = 0
    is_due: bool = False  # whether this sensor owes the study a whole update


def sensors(layout: Layout, open_project: Callable[[], Project], closes_runs: bool) -> list[dg.SensorDefinition]:
    study, status = layout.planner.project.study, StudyStatus(layout, open_project, closes_runs)
    seconds = max(1, min(TICK_SECONDS, int(study.automation.settle.total_seconds() / 2)))
    watched = ["log", *(["online"] if study.online and study.online.is_located else [])]
    asks_a_server = any(source.url_env for source in watched_sources(layout.planner.project))
    return [
        _status_sensor(layout, status, SERVER_TICK_SECONDS if asks_a_server else seconds),
        *(_updating_sensor(layout, status, group, seconds) for group in watched),
    ]


def _status_sensor(loaded: Layout, status: StudyStatus, seconds: int) -> dg.SensorDefinition:
    @dg.sensor(
        name=loaded.name("study_status"),
        description="Marks the study's assets as unsynced when anything that it reads has changed. It starts no run.",
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def mark(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        if isinstance(look := status.look(context), dg.SkipReason):
            return look
        return dg.SkipReason("The study is up to date." if look.versions == look.seen else "The study needs an update.")

    return mark


def _updating_sensor(loaded: Layout, status: StudyStatus, group: str, seconds: int) -> dg.SensorDefinition:
    settings, job = loaded.planner.project.study.automation, loaded.name(UPDATE)
    settle, (name, description) = settings.settle.total_seconds(), UPDATING_SENSORS[group]

    @dg.sensor(
        name=loaded.name(name),
        description=description,
        job_name=job,
        minimum_interval_seconds=seconds,
        default_status=dg.DefaultSensorStatus.RUNNING if settings.watch else dg.DefaultSensorStatus.STOPPED,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        if isinstance(look := status.look(context), dg.SkipReason):
            return look
        cursor = _advanced(Cursor.model_validate_json(context.cursor or "{}"), look, group)
        has_waited_enough = cursor.waiting_since is not None and now() - cursor.waiting_since >= LONGEST_WAIT * settle
        if not cursor.is_due:
            hint = " Reload the definitions to see the newest weeks and assets." if look.needs_reload else ""
            refusal = f"No file has changed since the last whole update.{hint}"
        elif now() - cursor.since < settle and not has_waited_enough:
            refusal = (
                f"Something has changed. Waiting until nothing has been written for {settle:g} seconds, "
                f"but for {LONGEST_WAIT * settle:g} seconds at most."
            )
        elif not (refusal := _why_not_again(context.instance, job, cursor.attempts)):
            cursor.attempts, cursor.waiting_since = cursor.attempts + 1, None
        context.update_cursor(cursor.model_dump_json())
        return dg.SkipReason(refusal) if refusal else dg.RunRequest()

    return watch


def _advanced(cursor: Cursor, look: Look, group: str) -> Cursor:
    # A run that the log starts takes in the online results too.
    is_ours = group == "log" or cursor.is_due or look.versions["log"] == look.seen.get("log")
    if not is_ours or look.versions[group] == look.seen.get(group):
        return Cursor(versions=look.versions, since=now())
    if cursor.versions == look.versions:
        return cursor.model_copy(update={"is_due": True})
    waiting_since = now() if cursor.waiting_since is None else cursor.waiting_since
    return Cursor(versions=look.versions, since=now(), waiting_since=waiting_since, is_due=True)


def _why_not_again(instance: dg.DagsterInstance, job: str, attempts: int) -> str:
    """Empty where an update should start. A failure is tried again, unless it would only repeat itself."""
    records = instance.get_run_records(dg.RunsFilter(job_name=job), limit=1)
    if not attempts or not records:
        return ""
    latest = records[0].dagster_run
    if latest.status is dg.DagsterRunStatus.CANCELED:
        outcome = "was cancelled"
    elif MISTAKE in latest.tags:
        outcome = f"failed: {latest.tags[MISTAKE].rstrip('.')}"
    elif attempts >= ATTEMPTS:
        outcome = f"did not finish in {attempts} tries"
    else:
        return ""
    return f"The results are out of date, because the update {outcome}. Change a file, or launch {job}, to try again."
