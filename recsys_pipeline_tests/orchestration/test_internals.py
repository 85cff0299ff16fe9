"""Each use of Dagster's internals, so that an upgrade which changes one fails here."""

import inspect
import re
from types import SimpleNamespace

import dagster as dg
import pytest
import sqlalchemy
from dagster._cli import dev
from dagster._core.definitions.assets.graph.asset_graph_subset import AssetGraphSubset
from dagster._core.execution.asset_backfill import AssetBackfillData
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._daemon import backfill, controller

from recsys_pipeline.orchestration import internals
from recsys_pipeline.orchestration.runs import QUIET, UNLOGGED
from recsys_pipeline_tests.support import ROOT

KEY, SOURCE = dg.AssetKey("result"), dg.AssetKey("source")
WEEKS = dg.StaticPartitionsDefinition(["one", "two"])
Status = dg.DagsterRunStatus


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as opened:
        yield opened


def materialized(instance, key, partition=None, tags=None):
    instance.report_runless_asset_event(dg.AssetMaterialization(key, partition=partition, tags=tags))
    return instance.fetch_materializations(key, 1).records[0]


def test_no_other_module_imports_them():
    sources = (ROOT / "recsys_pipeline").rglob("*.py")
    assert [path.name for path in sources if re.search(r"\b(dagster|dg)\._", path.read_text())] == ["internals.py"]


def test_dagster_reads_the_version_tags_and_a_steps_own_win(instance):
    read, event = [], materialized(instance, SOURCE, tags={internals.DATA_VERSION: "before the step"})
    tags = internals.version_tags("v", {SOURCE: internals.Input("built meanwhile", event)})

    @dg.asset(deps=[SOURCE])
    def result(context: dg.AssetExecutionContext):
        read.append(context.get_asset_provenance(KEY))
        return dg.MaterializeResult(tags=tags)

    for _ in range(2):
        dg.materialize([result], QUIET, instance)
    assert read[1].input_data_versions == {SOURCE: dg.DataVersion("built meanwhile")}
    assert read[1].input_storage_ids == {SOURCE: event.storage_id} and read[1].is_user_provided


@pytest.mark.parametrize("partition", [None, "one"])
def test_what_a_failed_run_had_planned_is_not_green(instance, partition):
    event = materialized(instance, KEY, partition)
    assert internals.green_events(instance, KEY, bool(partition)) == [event]
    run = internals.record_run(instance, "withdrawn_results", Status.STARTED, {})
    internals.record_planned(instance, run, KEY, partition)
    instance.report_run_failed(run, "withdrawn")
    assert not internals.green_events(instance, KEY, bool(partition))
    if partition:
        assert instance.get_status_by_partition(KEY, [partition], WEEKS)[partition].name == "FAILED"


def test_a_partitions_check_can_have_a_second_outcome(instance):
    for passed in (False, True):
        run = internals.record_run(instance, "stored_results", Status.SUCCESS, {})
        checked = materialized(instance, KEY, "one")
        internals.record_check(instance, run.run_id, checked, KEY, check_name="sound", passed=passed, partition="one")
    (shown,) = instance.event_log_storage.get_asset_check_partition_info([dg.AssetCheckKey(KEY, "sound")])
    assert shown.is_current and (shown.partition_key, shown.latest_execution_status.name) == ("one", "SUCCEEDED")


def test_a_step_knows_the_assets_of_its_run(instance):
    found = []

    @dg.asset
    def source(context: dg.AssetExecutionContext):
        found.append(internals.assets_of_run(context))

    others = [dg.asset(name=name, deps=[SOURCE])(lambda: None) for name in ("result", "unselected")]
    dg.materialize([source, *others], QUIET, instance, selection=[SOURCE, KEY])
    assert found == [{SOURCE, KEY}]


def test_backfills_give_their_assets(instance):
    for name, status, key in (("a", BulkActionStatus.REQUESTED, KEY), ("b", BulkActionStatus.COMPLETED_FAILED, SOURCE)):
        assets = {"asset_selection": [key], "serialized_asset_backfill_data": "{}"}
        instance.add_backfill(PartitionBackfill(name, status, False, {}, 0.0, **assets))
    assert internals.assets_being_backfilled(instance) == {KEY}
    assert dg.DagsterRun.tags_for_backfill_id("a") == {internals.BACKFILL: "a"}


def test_a_backfill_says_for_what_it_has_started_no_run(instance):
    state = AssetBackfillData.empty(AssetGraphSubset(non_partitioned_asset_keys={SOURCE, KEY}), 0.0, instance)
    state = state._replace(requested_subset=AssetGraphSubset(non_partitioned_asset_keys={SOURCE}))
    instance.add_backfill(PartitionBackfill("a", BulkActionStatus.REQUESTED, False, {}, 0.0, asset_backfill_data=state))
    assert internals.unstarted_in_backfill(instance, "a") == {(KEY, None)}


def test_a_run_can_report_an_asset_that_it_has_not_planned(instance):
    run = internals.record_run(instance, "any", Status.STARTED, {})
    internals.record_materialization(instance, run.run_id, dg.AssetMaterialization(KEY, partition="one"))
    (event,) = internals.green_events(instance, KEY, is_partitioned=True)
    assert (event.run_id, event.partition_key) == (run.run_id, "one")


def test_dev_starts_the_daemon_through_our_module(monkeypatch):
    monkeypatch.setattr(dev, "open_ipc_subprocess", lambda parts, **options: parts)
    internals.dev_with_daemon("ours")
    assert dev.open_ipc_subprocess(["-m", "dagster._daemon", "run"]) == ["-m", "ours", "run"]
    assert re.search(r'open_ipc_subprocess\([^)]*"dagster._daemon",\s*"run"', inspect.getsource(dev.dev_command_impl))


def test_the_daemon_looks_each_second_and_only_at_backfills_that_wait_for_it(instance, monkeypatch):
    moved, waits = [], []
    monkeypatch.setattr(backfill, "execute_backfill_jobs", lambda _, log, jobs, **options: moved.extend(jobs) or [])
    monkeypatch.setattr(controller, "DEFAULT_DAEMON_INTERVAL_SECONDS", 30)
    statuses = {"idle": "REQUESTED", "busy": "REQUESTED", "cancelled": "CANCELING"}
    for name, status in statuses.items():
        instance.add_backfill(
            PartitionBackfill(
                name,
                BulkActionStatus[status],
                False,
                {},
                0.0,
                asset_selection=[KEY],
                serialized_asset_backfill_data="{}",
            )
        )
        state = Status.SUCCESS if name == "idle" else Status.STARTED
        internals.record_run(instance, "any", state, {internals.BACKFILL: name})
    internals.prompt_daemon()
    workspace, shutdown = SimpleNamespace(instance=instance), SimpleNamespace(wait=waits.append)
    for _ in backfill.execute_backfill_iteration_loop(workspace, UNLOGGED, shutdown):
        if waits:
            break
    assert {job.backfill_id for job in moved} == {"idle", "cancelled"} and waits[0] <= 1


def test_a_sensor_knows_its_code_location():
    context = dg.build_sensor_context()
    assert internals.location_name(context) is None
    context._code_location_origin = SimpleNamespace(location_name="recsys")
    assert internals.location_name(context) == "recsys"


def test_the_event_log_is_opened_once_while_it_is_kept_open(instance):
    connections = []

    def count(*ignored):
        connections.append(1)

    sqlalchemy.event.listen(sqlalchemy.Pool, "connect", count)
    try:
        with internals.kept_open(instance):
            materialized(instance, KEY)
            connections.clear()
            event = materialized(instance, KEY, "one")
            assert not connections
        assert instance.fetch_materializations(KEY, 1).records == [event] and connections
    finally:
        sqlalchemy.event.remove(sqlalchemy.Pool, "connect", count)
