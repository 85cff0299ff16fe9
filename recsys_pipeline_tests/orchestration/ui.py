"""What a user can do and see in the Dagster UI, in this process."""

import dagster as dg
from dagster._core.asset_graph_view.asset_graph_view import AssetGraphView
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus

from recsys_pipeline.orchestration.definitions import standalone_definitions
from recsys_pipeline.orchestration.home import dagster_home
from recsys_pipeline.orchestration.runs import QUIET
from recsys_pipeline.pipeline.engine.project import Project


class Ui:
    """The definitions are loaded afresh each time, as they are for each run."""

    def __init__(self, study):
        self.study = study
        self.instance = dg.DagsterInstance.from_config(str(dagster_home(Project(study).store)))

    def definitions(self):
        return standalone_definitions(Project(self.study))

    def materialize(self, *names, partition=None):
        job = self.definitions().resolve_implicit_global_asset_job_def()
        keys = [dg.AssetKey(name) for name in names] or None
        return job.execute_in_process(QUIET, self.instance, partition, asset_selection=keys)

    def update(self):
        return self.definitions().resolve_job_def("update_study").execute_in_process(QUIET, self.instance)

    def tick(self):
        """What each sensor that starts switched on says."""
        running = [s for s in self.definitions().sensors if s.default_status is dg.DefaultSensorStatus.RUNNING]
        return {sensor.name: sensor(dg.build_sensor_context(self.instance)).skip_message for sensor in running}

    def metadata(self, name):
        return self.instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization.metadata

    def marks(self):
        """Each asset or partition that is not plain green."""
        definitions, marks = self.definitions(), {}
        graph = definitions.resolve_asset_graph()
        stale = CachingStaleStatusResolver(self.instance, graph, AssetGraphView.for_test(definitions, self.instance))
        for node in graph.asset_nodes:
            if partitions := node.partitions_def:
                found = self.instance.get_status_by_partition(node.key, partitions.get_partition_keys(), partitions)
                statuses = {key: status.name if status else "MISSING" for key, status in found.items()}
                if set(statuses.values()) == {"MATERIALIZED"} and self._status(node.key) == "FAILED":
                    statuses[None] = "FAILED"  # the graph goes by the last attempt too, whatever its partition
            else:
                statuses = {None: self._status(node.key)}
            for key, status in statuses.items():
                if status != "MATERIALIZED":
                    marks[node.key.path[-1], key] = status
                elif stale.get_status(node.key, key) != StaleStatus.FRESH:
                    marks[node.key.path[-1], key] = "UNSYNCED"
        return marks

    def checks(self, asset, name):
        """A check's outcome for each partition."""
        key = dg.AssetCheckKey(dg.AssetKey(asset), name)
        partitions = self.definitions().resolve_assets_def(asset).partitions_def
        subsets = self.instance.event_log_storage.get_asset_check_state([(key, partitions)])[key].subsets
        outcomes = {fold: status.name for status, part in subsets.items() for fold in part.value.get_partition_keys()}
        return dict.fromkeys(partitions.get_partition_keys(), "MISSING") | outcomes

    def _status(self, key):
        planned = self.instance.get_latest_planned_materialization_info(key)
        records = self.instance.fetch_materializations(key, 1).records
        if planned and not (records and records[0].storage_id > planned.storage_id):
            return "FAILED"
        return "MATERIALIZED" if records else "MISSING"
