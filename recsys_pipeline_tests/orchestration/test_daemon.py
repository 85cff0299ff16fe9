"""Against `recsys ui`, which runs Dagster's real webserver and daemon. Each test starts its own."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

import dagster as dg
import httpx
import pytest

from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import last_seen, note_seen, watched_versions
from recsys_pipeline_tests.orchestration.ui import Ui
from recsys_pipeline_tests.support import (
    build,
    day,
    free_port,
    listens,
    models,
    planted_log,
    running,
    select,
    wait_for,
    write_study,
)

pytestmark = pytest.mark.slow

LEAKY, OLDER, FOLD, NEXT = "2024-01-08", "2024-01-15", "2024-01-22", "2024-01-29"
PATIENCE = 600
SETTINGS = """[automation]
watch = false
settle = "4 seconds"
[online]
path = "online.csv"
[verdict]
converged_share = 0
[compute]
workers = 1
"""
# As sitecustomize, it reaches the processes in which the daemon executes runs.
PLANTS_A_LEAK = f"""
from recsys_pipeline.splits import protocols, window
def cut(db, split, period):
    counts = window.cut(db, split, period)
    if period.fold == "{LEAKY}":
        db.execute("CREATE OR REPLACE VIEW past AS FROM log")
    return counts
protocols.PROTOCOLS["window"] = cut
"""
ASSETS = """{ assetNodes { assetKey { path } isMaterializable staleStatus partitionKeys
    partitionStats { numMaterialized numPartitions numFailed }
    assetMaterializations(limit: 1) { timestamp }
    metadataEntries { label ... on UrlMetadataEntry { url } } } }"""
LATEST_RUNS = """query($keys: [AssetKeyInput!]!) { assetsLatestInfo(assetKeys: $keys) {
    assetKey { path } latestRun { status endTime } } }"""
BACKFILL = """mutation($params: LaunchBackfillParams!) { launchPartitionBackfill(backfillParams: $params)
    { ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
STATUS = "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"
LOCATION = "{ repositoriesOrError { ... on RepositoryConnection { nodes { name location { name } } } } }"


class Live:
    """A study of four weeks. Its UI runs from `start` until `stack` closes."""

    def __init__(self, folder, stack):
        self.folder, self.log, self._stack = folder, planted_log(weeks=5), stack
        self.study = write_study(
            folder, self.log[self.log.time < day(28)], rest=SETTINGS + models("popular", "item_knn")
        )
        self.edit('"log.csv"', '"log*.csv"')

    def start(self):
        (self.folder / "sitecustomize.py").write_text(
            f"import sys\ncommand = ' '.join(sys.orig_argv)\nif 'multiprocessing' in command:\n    exec({PLANTS_A_LEAK!r})"
        )
        port, paths = free_port(), os.pathsep.join(filter(None, [str(self.folder), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-m", "recsys_pipeline", "ui", self.study, "--port", port]
        self._stack.enter_context(running(*command, env=os.environ | {"PYTHONPATH": paths}, stdout=subprocess.DEVNULL))
        wait_for(lambda: listens(port), PATIENCE)
        self.url = f"http://127.0.0.1:{port}/graphql"
        self.instance = dg.DagsterInstance.from_config(str(self.project.store.root / "dagster"))

    def edit(self, old, new):
        self.study.write_text(self.study.read_text().replace(old, new))

    def add_a_week(self):
        self.log[self.log.time >= day(28)].to_csv(self.folder / "log-new.csv", index=False)

    def materialize_all(self):
        return self.backfill(
            [name for name, node in self.assets().items() if node["isMaterializable"]], allPartitions=True
        )

    @property
    def project(self):
        return Project(self.study)

    def ask(self, query, **variables):
        response = httpx.post(self.url, json={"query": query, "variables": variables}, timeout=120, trust_env=False)
        assert "errors" not in response.json(), response.text
        (answer,) = response.json()["data"].values()
        return answer

    def assets(self):
        return {node["assetKey"]["path"][0]: node for node in self.ask(ASSETS)}

    def backfill(self, names, **range_or_all):
        launched = self.ask(BACKFILL, params={"assetSelection": [{"path": [name]} for name in names], **range_or_all})
        assert "backfillId" in launched, launched
        wait_for(lambda: self.ask(STATUS, id=launched["backfillId"])["status"] != "REQUESTED", PATIENCE, 2)
        return self.ask(STATUS, id=launched["backfillId"])["status"]

    def marks(self):
        """The assets that the graph does not show as plain green."""
        nodes, marks = self.assets(), {}
        for info in self.ask(LATEST_RUNS, keys=[node["assetKey"] for node in nodes.values()]):
            (name,), run = info["assetKey"]["path"], info["latestRun"]
            counts, events = nodes[name]["partitionStats"], nodes[name]["assetMaterializations"]
            made = int(events[0]["timestamp"]) / 1000 if events else 0
            if (counts and counts["numFailed"]) or (
                not counts and run and run["status"] == "FAILURE" and run["endTime"] > made
            ):
                marks[name] = "failed"
            elif not events or (counts and counts["numMaterialized"] < counts["numPartitions"]):
                marks[name] = "missing"
            elif nodes[name]["staleStatus"] != "FRESH":
                marks[name] = "unsynced"
        return marks

    def switch_on(self, kind, name):
        (repository,) = self.ask(LOCATION)["nodes"]
        selector = {"repositoryName": repository["name"], "repositoryLocationName": repository["location"]["name"]}
        query = (
            f"mutation($it: {kind.title()}Selector!) {{ start{kind.title()}({kind}Selector: $it) {{ __typename }} }}"
        )
        self.ask(query, it=selector | {f"{kind}Name": name})

    def started_by(self, kind, name):
        return self.instance.get_runs(dg.RunsFilter(tags={f"dagster/{kind}_name": name}))

    def wait_for_update(self, kind, name):
        wait_for(lambda: last_seen(self.project) == watched_versions(self.project), PATIENCE, 2)
        wait_for(lambda: self.started_by(kind, name)[0].is_finished, PATIENCE, 1)


@pytest.fixture
def live(tmp_path):
    with ExitStack() as stack:
        yield Live(tmp_path, stack)


def test_materialize_all_takes_one_run_and_leaves_all_green_with_its_checks(live):
    live.edit("folds = 1", "folds = 2")
    live.start()
    for backfills in (1, 2):  # the second finds everything up to date
        assert live.materialize_all() == "COMPLETED_SUCCESS"
        assert sum("dagster/backfill" in run.tags for run in live.instance.get_runs()) == backfills
        assert live.marks() == {}
        assert Ui(live.study).checks("folds", "leakage_free") == {OLDER: "SUCCEEDED", FOLD: "SUCCEEDED"}


def test_a_mistake_in_a_backfill_turns_its_own_asset_red_and_none_before_it(live):
    (live.folder / "online.csv").write_text("variant,users,conversions\npopular,100,400\nitem_knn,100,5\n")
    live.start()
    assert live.materialize_all() == "COMPLETED_FAILED"
    marks = live.marks()
    assert "failed" in marks.values() and "report" in marks and not {"variants", "log_files", "metrics"} & set(marks)


def test_materialize_all_on_an_empty_store_gives_a_report_although_a_fold_leaks(live):
    live.edit("folds = 1", "folds = 3")
    live.start()
    assert live.materialize_all() == "COMPLETED_FAILED"
    (link,) = [entry["url"] for entry in live.assets()["report"]["metadataEntries"] if "url" in entry]
    assert "The split leaks" in httpx.get(link, trust_env=False).text
    assert live.project.store.keys("trained_variants") == [OLDER, FOLD]
    assert live.marks() == dict.fromkeys(["folds", "trained_variants", "recommendations", "metrics"], "failed")


def test_materialize_all_passes_over_a_fold_that_the_log_has_lost(live):
    live.add_a_week()
    build(live.study)
    live.start()
    (live.folder / "log-new.csv").unlink()
    wait_for(lambda: live.marks().get("verdict") == "unsynced", PATIENCE, 2)
    assert live.assets()["metrics"]["partitionKeys"] == [NEXT] and live.materialize_all() == "COMPLETED_SUCCESS"
    assert select(live.project, "SELECT DISTINCT fold FROM leaderboard_folds") == [(FOLD,)]
    wait_for(lambda: live.assets()["metrics"]["partitionKeys"] == [FOLD], PATIENCE, 2)
    assert live.marks() == {}


def test_a_study_edit_and_a_new_week_reach_the_leaderboard_and_the_partitions_unaided(live):
    build(live.study)
    live.start()
    live.add_a_week()
    live.edit('"item_knn"', '"item_knn", "ease"')
    live.switch_on("sensor", "new_log_files")
    live.wait_for_update("sensor", "new_log_files")
    assert select(live.project, "SELECT fold FROM leaderboard_folds WHERE variant = 'ease'") == [(NEXT,)]
    wait_for(lambda: live.assets()["metrics"]["partitionKeys"] == [FOLD, NEXT], PATIENCE, 2)
    assert live.marks() == {}


def test_one_backfill_goes_from_raw_events_to_history_and_refuses_the_leaky_fold(live):
    live.edit("watch =", f"backfill_from = {LEAKY}\nwatch =")
    build(live.study)
    live.start()
    assert live.marks()["metrics"] == "missing"  # the two folds that are offered
    names = ["raw_events", "sessions", "folds", "trained_variants", "recommendations", "metrics"]
    live.backfill(names, partitionNames=[LEAKY, OLDER])
    assert select(live.project, "SELECT DISTINCT fold FROM history ORDER BY fold") == [(OLDER,), (FOLD,)]
    assert not live.project.store.manifest("trained_variants", LEAKY) and live.marks()["folds"] == "failed"
    assert "The split leaks" in live.project.require("_failures", f"folds.{LEAKY}").warnings[0]


def test_online_results_start_a_run(live):
    note_seen(build(live.study), watched_versions(live.project))
    live.start()
    live.switch_on("sensor", "new_online_results")
    (live.folder / "online.csv").write_text("variant,users,conversions\npopular,20000,400\nitem_knn,20000,800\n")
    live.wait_for_update("sensor", "new_online_results")
    assert select(live.project, "SELECT DISTINCT variant FROM experiments") == [("item_knn",)]


def test_the_schedule_starts_a_run_and_what_it_withdraws_is_not_green(live):
    build(live.study)
    live.start()
    live.edit("min_known_queries = 1", "min_known_queries = 9999")
    live.switch_on("schedule", "weekly_update")
    # As if it had been switched on before last Monday, whose tick the daemon then makes up for.
    (state,) = [state for state in live.instance.all_instigator_state() if state.instigator_name == "weekly_update"]
    data = state.instigator_data._replace(start_timestamp=time.time() - 8 * 86_400)
    live.instance.update_instigator_state(state.with_data(data))
    wait_for(lambda: any(run.is_finished for run in live.started_by("schedule", "weekly_update")), PATIENCE, 2)
    marks = live.marks()
    assert [marks.get(name) for name in ("metrics", "leaderboard", "verdict", "report")] == ["failed"] * 4
