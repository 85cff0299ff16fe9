"""Each use of Dagster's internals, so that an upgrade which changes one fails here."""

import re
from types import SimpleNamespace

import dagster as dg
import pytest
import sqlalchemy
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from recsys_pipeline.orchestration import internals
from recsys_pipeline.orchestration.runs import QUIET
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
    assert internals.assets_of_backfill(instance, "b") == {SOURCE}
    assert dg.DagsterRun.tags_for_backfill_id("a") == {internals.BACKFILL: "a"}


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
