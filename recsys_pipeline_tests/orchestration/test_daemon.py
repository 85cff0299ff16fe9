"""Against `recsys ui`, which runs Dagster's real webserver and daemon. The tests follow one study's life, in order."""

import os
import subprocess
import sys
import time

import dagster as dg
import httpx
import pytest

from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.watching import last_seen, watched_versions
from recsys_pipeline_tests.support import (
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
QUICK_BACKFILLS = "from dagster._daemon import controller\ncontroller.DEFAULT_DAEMON_INTERVAL_SECONDS = 3"
ASSETS = """{ assetNodes { assetKey { path } staleStatus partitionKeys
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
    def __init__(self, study, log, url):
        self.study, self.log, self.url, self.folder = study, log, url, study.parent
        self.instance = dg.DagsterInstance.from_config(str(self.project.store.root / "dagster"))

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
        wait_for(lambda: self.ask(STATUS, id=launched["backfillId"])["status"].startswith("COMPLETED"), PATIENCE, 2)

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


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder, log, port = tmp_path_factory.mktemp("live"), planted_log(weeks=5), free_port()
    study = write_study(folder, log[log.time < day(28)], rest=SETTINGS + models("popular", "item_knn"))
    study.write_text(study.read_text().replace('"log.csv"', '"log*.csv"'))
    (folder / "sitecustomize.py").write_text(
        f"import sys\ncommand = ' '.join(sys.orig_argv)\nif 'multiprocessing' in command:\n    exec({PLANTS_A_LEAK!r})\n"
        f"if 'dagster._daemon' in command:\n    exec({QUICK_BACKFILLS!r})"
    )
    command = [sys.executable, "-m", "recsys_pipeline", "ui", study, "--port", port]
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    with running(*command, env=os.environ | {"PYTHONPATH": paths}, stdout=subprocess.DEVNULL):
        wait_for(lambda: listens(port), PATIENCE)
        yield Live(study, log, f"http://127.0.0.1:{port}/graphql")


def test_materialize_all_on_an_empty_store_ends_with_a_report_and_trains_the_studys_folds_alone(live):
    live.backfill(live.assets(), allPartitions=True)
    (link,) = [entry["url"] for entry in live.assets()["report"]["metadataEntries"] if "url" in entry]
    assert "item_knn" in httpx.get(link, trust_env=False).text
    assert live.project.store.keys("trained_variants") == [FOLD] and live.marks() == {}


def test_a_study_edit_and_a_new_week_reach_the_leaderboard_and_the_partitions_unaided(live):
    live.log[live.log.time >= day(28)].to_csv(live.folder / "log-new.csv", index=False)
    live.study.write_text(
        live.study.read_text().replace("watch =", f"backfill_from = {LEAKY}\nwatch =") + models("ease")
    )
    live.switch_on("sensor", "new_log_files")
    live.wait_for_update("sensor", "new_log_files")
    assert select(live.project, "SELECT fold FROM leaderboard_folds WHERE variant = 'ease'") == [(NEXT,)]
    wait_for(lambda: live.assets()["metrics"]["partitionKeys"] == [LEAKY, OLDER, FOLD, NEXT], PATIENCE, 2)
    assert set(live.marks().values()) == {"missing"}  # the two folds that are offered


def test_one_backfill_goes_from_raw_events_to_history_and_refuses_the_leaky_fold(live):
    names = ["raw_events", "sessions", "folds", "trained_variants", "recommendations", "metrics"]
    live.backfill(names, partitionNames=[LEAKY, OLDER])
    assert select(live.project, "SELECT DISTINCT fold FROM history ORDER BY fold") == [(OLDER,), (FOLD,), (NEXT,)]
    assert not live.project.store.manifest("trained_variants", LEAKY) and live.marks()["folds"] == "failed"
    assert "The split leaks" in live.project.require("_failures", f"folds.{LEAKY}").warnings[0]
    live.wait_for_update("sensor", "new_log_files")


def test_online_results_start_a_run(live):
    live.switch_on("sensor", "new_online_results")
    (live.folder / "online.csv").write_text("variant,value\npopular,1\nitem_knn,2\n")
    live.wait_for_update("sensor", "new_online_results")
    assert select(live.project, "SELECT verdict FROM alignment") == [("insufficient",)]


def test_the_schedule_starts_a_run_and_what_it_withdraws_is_not_green(live):
    for state in live.instance.all_instigator_state():
        live.instance.stop_sensor(state.instigator_origin_id, state.selector_id, None)
    live.study.write_text(live.study.read_text().replace("min_known_queries = 1", "min_known_queries = 9999"))
    live.switch_on("schedule", "weekly_update")
    # As if it had been switched on before last Monday, whose tick the daemon then makes up for.
    (state,) = [state for state in live.instance.all_instigator_state() if state.instigator_name == "weekly_update"]
    data = state.instigator_data._replace(start_timestamp=time.time() - 8 * 86_400)
    live.instance.update_instigator_state(state.with_data(data))
    wait_for(lambda: any(run.is_finished for run in live.started_by("schedule", "weekly_update")), PATIENCE, 2)
    marks = live.marks()
    assert [marks.get(name) for name in ("metrics", "leaderboard", "verdict", "report")] == ["failed"] * 4
