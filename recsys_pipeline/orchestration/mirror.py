"""Making Dagster's event log say what the store holds.

A step may build more than its own asset, and a failed check withdraws what was made from a partition. Dagster knows
only what runs tell it, so these are reported here. Each event carries the version of its result and of its inputs,
by which the mirror knows what Dagster has been told, and Dagster knows what is unsynced.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import dagster as dg

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.orchestration import internals
from recsys_pipeline.orchestration.layout import Layout
from recsys_pipeline.orchestration.liveness import process_tag
from recsys_pipeline.orchestration.metadata import check_fields, describe
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.manifest import Check, Manifest

AssetPartition = tuple[AnyStage, str | None]

SIGNATURE = "recsys/signature"


class Held(NamedTuple):
    """What the store holds of one asset partition."""

    manifests: list[Manifest]
    version: str
    signature: str  # the version, with those of its inputs


class Mirror:
    """`built_from` is the `watched_versions` with which the results that it shows are up to date."""

    def __init__(
        self, instance: dg.DagsterInstance, layout: Layout, built_from: Mapping[str, str], run_id: str | None = None
    ) -> None:
        self._instance, self.layout, self._run_id = instance, layout, run_id
        self._store, self._built_from = layout.planner.store, fingerprint(built_from)
        self._shown: dict[AnyStage, dict[str | None, str | None]] = {}
        self._runs_own: set[AssetPartition] = set()

    def held(self, stage: AnyStage, partition: str | None, but_for: Collection[str] = ()) -> Held | None:
        """None where any of it is missing, unless that is among the keys `but_for`."""
        keys = [key for key in self.layout.store_keys(stage, partition) if key not in but_for]
        found = [self._store.manifest(stage.name, key) for key in keys]
        if not all(found):
            return None
        manifests = list(filter(None, found))
        version = _version(manifests)
        inputs = [
            manifest.digest
            for source in self.layout.inputs(stage)
            for key in (ALL, partition or ALL)
            if (manifest := self._store.manifest(source.name, key))
        ]
        inputs += [self._built_from] if self.layout.follows_study_inputs(stage) else []
        checks = [manifest.checks for manifest in manifests]
        return Held(manifests, version, fingerprint(version, inputs, checks, self.layout.partitions(stage) == []))

    def tags(self, stage: AnyStage, held: Held) -> dict[str, str]:
        """An input's version comes from the store where it can, since the step that reports it may be yet to run."""
        versions = {self.layout.study_inputs: self._built_from} | {
            self.layout.key(source): _version([manifest])
            for source in self.layout.inputs(stage)
            if (manifest := self._store.manifest(source.name, ALL))
        }
        inputs = {}
        for key in self.layout.input_keys(stage):
            event = self._latest_event(key)
            inputs[key] = internals.Input(versions.get(key) or _tag(event, internals.DATA_VERSION), event)
        return internals.version_tags(held.version, inputs) | {SIGNATURE: held.signature}

    def show_study_inputs(self, versions: Mapping[str, str]) -> None:
        """Report what the study reads now. Dagster then calls unsynced what was built from anything else."""
        key, version = self.layout.study_inputs, fingerprint(versions)
        if _tag(self._latest_event(key), internals.DATA_VERSION) != version:
            event = dg.AssetMaterialization(key, metadata=dict(versions), tags={internals.DATA_VERSION: version})
            self._instance.report_runless_asset_event(event)

    def show(self, stage: AnyStage, partition: str | None, reason: str | None = None, again: bool = False) -> None:
        """Report a result, unless Dagster shows it already."""
        held, shown = self.held(stage, partition), self._signatures(stage)
        own_run = self._run_id if (stage, partition) in self._runs_own else None
        if held is None or (shown.get(partition) == held.signature and not again and not own_run):
            return
        if stage.checks and not again and self._is_left_to_another_run(stage, partition):
            return
        key, metadata = self.layout.key(stage), describe(self._store, stage, held.manifests, reason)
        if self._run_id:
            metadata["run"] = dg.MetadataValue.dagster_run(self._run_id)
        event = dg.AssetMaterialization(key, None, metadata, partition, self.tags(stage, held))
        if own_run:
            internals.record_materialization(self._instance, own_run, event)
            self._runs_own.remove((stage, partition))
        else:
            self._instance.report_runless_asset_event(event)
        self.show_checks(stage, partition, held.manifests[-1].checks if held.manifests else [])
        shown[partition] = held.signature

    @contextmanager
    def as_the_runs_own(self, partitions: set[AssetPartition]) -> Iterator[Collection[AssetPartition]]:
        """Inside the block, these count towards the run's backfill once they are shown. Gives those not shown yet."""
        self._runs_own = partitions
        try:
            yield partitions
        finally:
            self._runs_own = set()

    def show_checks(self, stage: AnyStage, partition: str | None, checks: Sequence[Check]) -> None:
        if not checks:
            return
        key = self.layout.key(stage)
        checked = self._latest_event(key, partition)
        self._run_id = self._run_id or self._record_run("stored_results", dg.DagsterRunStatus.SUCCESS).run_id
        for check in checks:
            fields = check_fields(check) | {"blocking": not stage.only_warns, "partition": partition}
            internals.record_check(self._instance, self._run_id, checked, key, **fields)

    def show_everything(self) -> None:
        for stage in self.layout.stages:
            for partition in self.partitions(stage):
                self.show(stage, partition)
            # The graph keeps an asset red until a later result, even if the partition that failed is there no more.
            is_whole = all(self.is_green(stage, partition) for partition in self.partitions(stage))
            if is_whole and not internals.green_events(self._instance, self.layout.key(stage), is_partitioned=False):
                self.show(stage, self.partitions(stage)[-1], again=True)

    def partitions(self, stage: AnyStage) -> Sequence[str | None]:
        return self.layout.partitions(stage) or [None]

    def is_green(self, stage: AnyStage, partition: str | None) -> bool:
        return partition in self._signatures(stage)

    def show_failed(self, partitions: Sequence[tuple[AnyStage, str | None]], reason: str) -> None:
        run = self._record_run("withdrawn_results", dg.DagsterRunStatus.STARTED)
        for stage, partition in partitions:
            internals.record_planned(self._instance, run, self.layout.key(stage), partition)
            self._signatures(stage).pop(partition, None)
        self._instance.report_run_failed(run, reason)

    def move_to(self, layout: Layout) -> None:
        """After the log has been read, which decides the partitions."""
        self.layout, self._shown = layout, {}

    def _is_left_to_another_run(self, stage: AnyStage, partition: str | None) -> bool:
        """Dagster orders a check's outcomes by when they were planned, so ours would hide that run's later one."""
        planned = self._instance.get_latest_planned_materialization_info(self.layout.key(stage), partition)
        if not planned or planned.run_id == self._run_id:
            return False
        run, latest = (
            self._instance.get_run_by_id(planned.run_id),
            self._latest_event(self.layout.key(stage), partition),
        )
        return bool(run and not run.is_finished) and (not latest or latest.storage_id < planned.storage_id)

    def _record_run(self, name: str, status: dg.DagsterRunStatus) -> dg.DagsterRun:
        return internals.record_run(self._instance, self.layout.name(name), status, process_tag())

    def _signatures(self, stage: AnyStage) -> dict[str | None, str | None]:
        """Of each partition that Dagster shows as materialized, with no later attempt."""
        if stage not in self._shown:
            events = internals.green_events(self._instance, self.layout.key(stage), bool(self.layout.partitions(stage)))
            self._shown[stage] = {event.partition_key: _tag(event, SIGNATURE) for event in events}
        return self._shown[stage]

    def _latest_event(self, key: dg.AssetKey, partition: str | None = None) -> dg.EventLogRecord | None:
        wanted = dg.AssetRecordsFilter(key, asset_partitions=[partition] if partition else None)
        return next(iter(self._instance.fetch_materializations(wanted, 1).records), None)


def _version(manifests: Sequence[Manifest]) -> str:
    return fingerprint([manifest.digest for manifest in manifests])


def _tag(event: dg.EventLogRecord | None, name: str) -> str | None:
    return (event.event_log_entry.tags or {}).get(name) if event else None
