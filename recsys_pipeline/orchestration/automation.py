"""The job that brings everything up to date, and the sensors and the schedule that start it."""

import json
from time import time as now

import dagster as dg

from recsys_pipeline.orchestration.graph import build_definitions
from recsys_pipeline.orchestration.home import close_abandoned_runs
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.watching import file_versions, last_seen

SENSORS = {
    "log": ("new_log_files", "Updates the affected weeks, folds and verdict when the log's files change."),
    "online": ("new_online_results", "Aligns the objective again when online results arrive."),
}


@dg.op(required_resource_keys={"project"})
def run_what_is_out_of_date(context: dg.OpExecutionContext) -> None:
    """Assets with different partitions cannot share a run, so this starts theirs in order, as `recsys run` does."""
    if failures := run_study(context.resources.project, instance=context.instance):
        raise dg.Failure("\n".join(map(str, failures)))


@dg.job(description="Brings every asset up to date, and touches none that already is.")
def update_study() -> None:
    run_what_is_out_of_date()


def with_automation(project: Project) -> dg.Definitions:
    """All of a study's definitions, as the UI and the daemon load them."""
    study = project.study
    watched = ["log", *(["online"] if study.online and study.online.path else [])]
    weekly = dg.ScheduleDefinition(
        name="weekly_update", job=update_study, cron_schedule="0 6 * * 1", execution_timezone=study.log.timezone
    )
    own = dg.Definitions(jobs=[update_study], sensors=[_sensor(project, name) for name in watched], schedules=[weekly])
    return dg.Definitions.merge(build_definitions(project), own)


def _sensor(loaded: Project, watched: str) -> dg.SensorDefinition:
    settings = loaded.study.automation
    settle = settings.settle.total_seconds()

    @dg.sensor(
        name=SENSORS[watched][0],
        description=SENSORS[watched][1],
        job=update_study,
        minimum_interval_seconds=max(1, min(30, int(settle / 2))),
        default_status=dg.DefaultSensorStatus.RUNNING if settings.watch else dg.DefaultSensorStatus.STOPPED,
    )
    def watch(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        close_abandoned_runs(context.instance)
        project = Project(loaded.study_path, loaded.store.location)
        versions, seen, state = file_versions(project), last_seen(project), json.loads(context.cursor or "{}")
        if state.get("versions") != versions:
            state |= {"versions": versions, "since": now()}
        # A run that the log starts takes in the online results too.
        changed = versions[watched] != seen.get(watched) and (watched == "log" or versions["log"] == seen.get("log"))
        result: dg.RunRequest | dg.SkipReason = dg.SkipReason("No file has changed since the last run.")
        if changed and now() - state["since"] < settle:
            result = dg.SkipReason(f"Waiting until no file has been written for {settle:g} seconds.")
        elif changed and state.get("started") != versions:
            result, state["started"] = dg.RunRequest(), versions
        context.update_cursor(json.dumps(state))
        return result

    return watch
