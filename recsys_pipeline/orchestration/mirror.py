"""Making Dagster's event log say what the store holds.

A step may build more than its own asset, and a failed check withdraws what was made from a partition. Dagster knows
only what runs tell it, so these are reported here. Each event carries the version of its result and of its inputs,
by which the mirror knows what Dagster has been told, and Dagster knows what is unsynced.
"""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

import dagster as dg
from dagster._core.definitions import data_version as version_tags
from dagster._core.definitions.asset_checks.asset_check_evaluation import AssetCheckEvaluationTargetMaterializationData
from dagster._core.events import AssetMaterializationPlannedData

from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.liveness import process_tag
from recsys_pipeline.orchestration.metadata import check_fields, describe
from recsys_pipeline.pipeline.graph import AnyStage
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.fingerprint import fingerprint
from recsys_pipeline.store.manifest import Check, Manifest

SIGNATURE = "recsys/signature"
MATERIALIZED = dg.DagsterEventType.ASSET_MATERIALIZATION
EVALUATED = dg.DagsterEventType.ASSET_CHECK_EVALUATION
PLANNED = dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED


class Held(NamedTuple):
    """What the store holds of one asset partition."""

    manifests: list[Manifest]
    version: str
    signature: str  # the version, with those of its inputs


class Mirror:
    def __init__(self, instance: dg.DagsterInstance, layout: Layout, run_id: str | None = None) -> None:
        self._instance, self.layout, self._run_id = instance, layout, run_id
        self._store = layout.planner.store
        self._shown: dict[AnyStage, dict[str | None, str | None]] = {}

    def held(self, stage: AnyStage, partition: str | None) -> Held | None:
        """None where any of it is missing."""
        found = [self._store.manifest(stage.name, key) for key in self.layout.store_keys(stage, partition)]
        if not all(found):
            return None
        manifests = list(filter(None, found))
        version = fingerprint([manifest.digest for manifest in manifests])
        inputs = [
            manifest.digest
            for source in self.layout.inputs(stage)
            for key in (ALL, partition or ALL)
            if (manifest := self._store.manifest(source.name, key))
        ]
        checks = [manifest.checks for manifest in manifests]
        return Held(manifests, version, fingerprint(version, inputs, checks, self.layout.partitions(stage) == []))

    def show(self, stage: AnyStage, partition: str | None, reason: str | None = None, again: bool = False) -> None:
        """Report a result, unless Dagster shows it already."""
        held, shown = self.held(stage, partition), self._signatures(stage)
        if held is None or (shown.get(partition) == held.signature and not again):
            return
        key, metadata = self.layout.key(stage), describe(self._store, stage, held.manifests, reason)
        if self._run_id:
            metadata["run"] = dg.MetadataValue.dagster_run(self._run_id)
        tags = self._version_tags(stage, held)
        self._instance.report_runless_asset_event(dg.AssetMaterialization(key, None, metadata, partition, tags))
        self.show_checks(stage, partition, held.manifests[-1].checks if held.manifests else [])
        shown[partition] = held.signature

    def show_checks(self, stage: AnyStage, partition: str | None, checks: Sequence[Check]) -> None:
        if not checks:
            return
        key, target = self.layout.key(stage), None
        wanted = dg.AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
        for record in self._instance.fetch_materializations(wanted, 1).records:
            target = AssetCheckEvaluationTargetMaterializationData(
                storage_id=record.storage_id, run_id=record.run_id, timestamp=record.timestamp
            )
        # Outside a run, Dagster takes only one evaluation of a check for each partition, ever.
        self._run_id = self._run_id or self._record_run("stored_results", dg.DagsterRunStatus.SUCCESS).run_id
        for check in checks:
            evaluation = dg.AssetCheckEvaluation(
                key,
                **check_fields(check),
                target_materialization_data=target,
                blocking=not stage.only_warns,
                partition=partition,
            )
            event = dg.DagsterEvent(EVALUATED.value, self.layout.name("checks"), event_specific_data=evaluation)
            self._instance.report_dagster_event(event, self._run_id)

    def show_everything(self) -> None:
        for stage in self.layout.stages:
            for partition in self.partitions(stage):
                self.show(stage, partition)

    def partitions(self, stage: AnyStage) -> Sequence[str | None]:
        return self.layout.partitions(stage) or [None]

    def is_green(self, stage: AnyStage, partition: str | None) -> bool:
        return partition in self._signatures(stage)

    def show_failed(self, partitions: Sequence[tuple[AnyStage, str | None]], reason: str) -> None:
        """Dagster shows a partition as failed only where a failed run had planned it, so this records such a run."""
        run = self._record_run("withdrawn_results", dg.DagsterRunStatus.STARTED)
        for stage, partition in partitions:
            planned = AssetMaterializationPlannedData(self.layout.key(stage), partition)
            event = dg.DagsterEvent.build_asset_materialization_planned_event(run.job_name, stage.name, planned)
            self._instance.report_dagster_event(event, run.run_id)
            self._signatures(stage).pop(partition, None)
        self._instance.report_run_failed(run, reason)

    def _record_run(self, name: str, status: dg.DagsterRunStatus) -> dg.DagsterRun:
        """A run that executes nothing, for events that Dagster takes only from one."""
        run = dg.DagsterRun(self.layout.name(name), str(uuid.uuid4()), status=status, tags=process_tag())
        return self._instance.add_run(run)

    def _signatures(self, stage: AnyStage) -> dict[str | None, str | None]:
        """Of each partition that Dagster shows as materialized, with no later attempt."""
        if stage not in self._shown:
            key, instance = self.layout.key(stage), self._instance
            if self.layout.partitions(stage):
                planned = instance.get_latest_storage_id_by_partition(key, PLANNED)
                latest = instance.get_latest_storage_id_by_partition(key, MATERIALIZED)
                ids = [event for partition, event in latest.items() if event > planned.get(partition, 0)]
                wanted = dg.AssetRecordsFilter(key, storage_ids=ids)
                records = instance.fetch_materializations(wanted, len(ids)).records if ids else []
                self._shown[stage] = {record.partition_key: _signature(record) for record in records}
            else:
                attempt = instance.get_latest_planned_materialization_info(key)
                wanted = dg.AssetRecordsFilter(key, after_storage_id=attempt.storage_id if attempt else None)
                records = instance.fetch_materializations(wanted, 1).records
                self._shown[stage] = {None: _signature(records[0])} if records else {}
        return self._shown[stage]

    def _version_tags(self, stage: AnyStage, held: Held) -> dict[str, str]:
        """As a step's own event has them."""
        tags = {
            SIGNATURE: held.signature,
            version_tags.DATA_VERSION_TAG: held.version,
            version_tags.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
            version_tags.CODE_VERSION_TAG: self._run_id or "none",
        }
        for key in self.layout.input_keys(stage):
            record = self._instance.get_latest_data_version_record(key)
            found = record and version_tags.extract_data_version_from_entry(record.event_log_entry)
            pointer = str(record.storage_id) if record else version_tags.NULL_EVENT_POINTER
            tags[version_tags.get_input_data_version_tag(key)] = (found or version_tags.DEFAULT_DATA_VERSION).value
            tags[version_tags.get_input_event_pointer_tag(key)] = pointer
        return tags


def _signature(record: dg.EventLogRecord) -> str | None:
    return (record.event_log_entry.tags or {}).get(SIGNATURE)
