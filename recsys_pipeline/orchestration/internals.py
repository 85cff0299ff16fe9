"""All that reaches past Dagster's public interface. `test_internals.py` has a test of each, for when Dagster changes.

The planner builds and withdraws more than a run's own assets, and Dagster has no public way to be told of that.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import dagster as dg
import sqlalchemy
from dagster._core.definitions import data_version as tag_names
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.events import AssetMaterializationPlannedData, StepMaterializationData
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage

BUSY_SECONDS = 30  # that a statement waits for another process
DATA_VERSION = tag_names.DATA_VERSION_TAG
BACKFILL = "dagster/backfill"  # tags each run of one
BACKFILL_TICK_SECONDS = 1
FINISHED = {dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED}


class Input(NamedTuple):
    version: str | None
    event: dg.EventLogRecord | None


def version_tags(version: str, inputs: Mapping[dg.AssetKey, Input]) -> dict[str, str]:
    """What Dagster compares to call a result unsynced. It would note a step's inputs before the step has built them."""
    tags = {
        DATA_VERSION: version,
        tag_names.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        tag_names.CODE_VERSION_TAG: "none",  # without one, Dagster ignores the others
    }
    for key, (used, event) in inputs.items():
        tags[tag_names.get_input_data_version_tag(key)] = used or tag_names.DEFAULT_DATA_VERSION.value
        pointer = str(event.storage_id) if event else tag_names.NULL_EVENT_POINTER
        tags[tag_names.get_input_event_pointer_tag(key)] = pointer
    return tags


def green_events(instance: dg.DagsterInstance, key: dg.AssetKey, is_partitioned: bool) -> Sequence[dg.EventLogRecord]:
    """The last materialization of each partition, unless a run has planned another since."""
    if not is_partitioned:
        attempt = instance.get_latest_planned_materialization_info(key)
        wanted = dg.AssetRecordsFilter(key, after_storage_id=attempt.storage_id if attempt else None)
        return instance.fetch_materializations(wanted, 1).records
    planned = instance.get_latest_storage_id_by_partition(key, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    latest = instance.get_latest_storage_id_by_partition(key, dg.DagsterEventType.ASSET_MATERIALIZATION)
    ids = [event for partition, event in latest.items() if event > planned.get(partition, 0)]
    return instance.fetch_materializations(dg.AssetRecordsFilter(key, storage_ids=ids), len(ids)).records if ids else []


def record_run(
    instance: dg.DagsterInstance, name: str, status: dg.DagsterRunStatus, tags: Mapping[str, str]
) -> dg.DagsterRun:
    """A run that executes nothing, for events that Dagster takes only from one."""
    return instance.add_run(dg.DagsterRun(name, str(uuid.uuid4()), status=status, tags=tags))


def record_check(
    instance: dg.DagsterInstance, run_id: str, of: dg.EventLogRecord | None, key: dg.AssetKey, **fields: Any
) -> None:
    """Outside a run, Dagster takes one outcome of a check for each partition, ever. `of` is what was checked."""
    target = of and AssetCheckEvaluationTargetMaterializationData(
        storage_id=of.storage_id, run_id=of.run_id, timestamp=of.timestamp
    )
    evaluation = dg.AssetCheckEvaluation(key, **fields, target_materialization_data=target)
    event = dg.DagsterEvent(dg.DagsterEventType.ASSET_CHECK_EVALUATION.value, "checks", event_specific_data=evaluation)
    instance.report_dagster_event(event, run_id)


def record_materialization(instance: dg.DagsterInstance, run_id: str, made: dg.AssetMaterialization) -> None:
    """Of an asset that the run has not planned. A backfill counts only what its own runs report."""
    kind, data = dg.DagsterEventType.ASSET_MATERIALIZATION.value, StepMaterializationData(made)
    message = f"Materialized value {made.asset_key.to_user_string()}."
    instance.report_dagster_event(dg.DagsterEvent(kind, "backfill", event_specific_data=data, message=message), run_id)


def record_planned(instance: dg.DagsterInstance, run: dg.DagsterRun, key: dg.AssetKey, partition: str | None) -> None:
    """Dagster shows a partition as failed only where a failed run had planned it."""
    planned = AssetMaterializationPlannedData(key, partition)
    event = dg.DagsterEvent.build_asset_materialization_planned_event(run.job_name, key.path[-1], planned)
    instance.report_dagster_event(event, run.run_id)


def assets_of_run(context: dg.AssetExecutionContext) -> set[dg.AssetKey]:
    """Of all its steps. The run's own record lacks them where it is that of a whole job."""
    return set(context.job_def.asset_layer.executable_asset_keys)


def unstarted_in_backfill(instance: dg.DagsterInstance, backfill_id: str) -> set[tuple[dg.AssetKey, str | None]]:
    """The assets and partitions that it wants, and has neither seen nor asked a run for."""
    backfill = instance.get_backfill(backfill_id)
    if not (state := backfill and backfill.asset_backfill_data):
        return set()
    return set((state.target_subset - state.requested_subset - state.materialized_subset).iterate_asset_partitions())


def unfinished_runs(instance: dg.DagsterInstance, backfill_id: str) -> int:
    statuses = [status for status in dg.DagsterRunStatus if status not in FINISHED]
    return instance.get_runs_count(dg.RunsFilter(statuses=statuses, tags={BACKFILL: backfill_id}))


def assets_being_backfilled(instance: dg.DagsterInstance) -> set[dg.AssetKey]:
    """Between two runs of a backfill, nothing else shows that it goes on."""
    backfills = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
    return {key for backfill in backfills for key in backfill.asset_selection or ()}


def location_name(context: dg.SensorEvaluationContext) -> str | None:
    origin = context.code_location_origin
    return origin.location_name if origin else None


def dev_with_daemon(module: str) -> Callable[[], object]:
    """The `dagster` command, whose `dev` starts this module in place of the daemon's."""
    from dagster._cli import dev, main

    start = dev.open_ipc_subprocess

    def start_ours(parts: Sequence[str], **options: Any) -> Any:
        return start([module if part == "dagster._daemon" else part for part in parts], **options)

    dev.open_ipc_subprocess = start_ours
    return main


def prompt_daemon() -> Callable[[], object]:
    """The `dagster-daemon` command, which then moves a backfill on as soon as its runs have ended, and no sooner.

    Dagster looks every 30 seconds, and has no setting for that. Runs start one at a time, so none is held up.
    """
    from dagster._daemon import backfill, cli, controller

    move_on = backfill.execute_backfill_jobs

    def move_idle_ones_on(workspace: Any, logger: Any, jobs: Sequence[Any], *others: Any, **options: Any) -> Any:
        def is_busy(job: Any) -> bool:
            return job.status is BulkActionStatus.REQUESTED and unfinished_runs(workspace.instance, job.backfill_id) > 0

        yield from move_on(workspace, logger, [job for job in jobs if not is_busy(job)], *others, **options)
        yield None  # the daemon's sign of life

    backfill.execute_backfill_jobs = move_idle_ones_on  # type: ignore[assignment]
    controller.DEFAULT_DAEMON_INTERVAL_SECONDS = BACKFILL_TICK_SECONDS
    return cli.main


@contextmanager
def kept_open(instance: dg.DagsterInstance) -> Iterator[None]:
    """Keep the SQLite event log open. Dagster makes a new engine for each statement, and so compiles each again.

    A run reports an event for every week of every asset, so that would be a fifth of a small study's time.
    """
    storage: Any = instance.event_log_storage
    if type(storage) is not SqliteEventLogStorage:
        yield
        return
    with ExitStack() as stack:

        @cache
        def engine(shard: str) -> sqlalchemy.Engine:
            with SqliteEventLogStorage.run_connection(storage, shard):
                pass  # Dagster makes its tables
            made = sqlalchemy.create_engine(
                storage.conn_string_for_shard(shard), connect_args={"timeout": BUSY_SECONDS}
            )
            stack.callback(made.dispose)
            # A power cut may then lose the last events, but damages nothing, and the next run reports them again.
            sqlalchemy.event.listen(made, "connect", lambda opened, _: opened.execute("PRAGMA synchronous = NORMAL"))
            return made

        def connection(run_id: str) -> Any:
            return engine(run_id).begin()

        kept = {"run_connection": connection, "index_connection": partial(connection, INDEX_SHARD_NAME)}
        vars(storage).update(kept)
        for name in kept:
            stack.callback(delattr, storage, name)
        yield
