"""Against `recsys ui`, which runs Dagster's real daemon."""

import os
import subprocess
import sys

import httpx
import pytest

from recsys_pipeline.pipeline.project import Project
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

LEAKY, OLDER = "2024-01-08", "2024-01-15"
# As sitecustomize, it reaches the processes in which the daemon executes runs.
PLANTS_A_LEAK = f"""
from recsys_pipeline.splits import protocols, window
honest = window.cut
def cut(db, split, period):
    counts = honest(db, split, period)
    if period.fold == "{LEAKY}":
        db.execute("CREATE OR REPLACE VIEW past AS FROM log")
    return counts
protocols.PROTOCOLS["window"] = cut
"""
BACKFILL = """mutation($folds: [String!]) { launchPartitionBackfill(backfillParams: {partitionNames: $folds,
assetSelection: [{path: ["folds"]}, {path: ["trained_variants"]}, {path: ["recommendations"]}, {path: ["metrics"]}]})
{ ... on LaunchBackfillSuccess { backfillId } ... on PythonError { message } } }"""
STATUS = "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder, log, port = tmp_path_factory.mktemp("live"), planted_log(weeks=5), free_port()
    rest = '[automation]\nsettle = "2 seconds"\n[online]\npath = "online.csv"\n[verdict]\nconverged_share = 0\n'
    study = write_study(folder, log[log.time < day(28)], rest=rest + models("popular", "item_knn"))
    study.write_text(study.read_text().replace('"log.csv"', '"log*.csv"'))
    (folder / "sitecustomize.py").write_text(
        f"import sys\nif 'multiprocessing' in ' '.join(sys.orig_argv):\n    exec({PLANTS_A_LEAK!r})"
    )
    command = [sys.executable, "-m", "recsys_pipeline", "ui", study, "--port", port]
    with running(*command, env=os.environ | {"PYTHONPATH": str(folder)}, stdout=subprocess.DEVNULL):
        wait_for(lambda: listens(port))
        wait_for(lambda: Project(study).store.manifest("_seen", "all"))
        yield Project(study), log, f"http://127.0.0.1:{port}/graphql"


def test_a_new_weeks_file_and_online_results_update_the_verdict_unaided(live):
    project, log, _ = live
    folder, seen = project.study_path.parent, project.store.manifest("_seen", "all")
    assert select(project, "SELECT DISTINCT fold FROM leaderboard_folds") == [("2024-01-22",)]
    log[log.time >= day(28)].to_csv(folder / "log-new.csv", index=False)
    wait_for(lambda: project.store.manifest("_seen", "all") != seen)
    assert select(project, "SELECT DISTINCT fold FROM leaderboard_folds") == [("2024-01-29",)]
    seen = project.store.manifest("_seen", "all")
    (folder / "online.csv").write_text("variant,value\npopular,1\nitem_knn,2\n")
    wait_for(lambda: project.store.manifest("_seen", "all") != seen)
    assert select(project, "SELECT verdict FROM alignment") == [("insufficient",)]


def test_a_backfill_of_older_folds_finishes_and_refuses_the_leaky_one(live):
    project, _, url = live

    def ask(query, **variables):
        (answer,) = (
            httpx.post(url, json={"query": query, "variables": variables}, timeout=60, trust_env=False)
            .json()["data"]
            .values()
        )
        return answer

    backfill = ask(BACKFILL, folds=[LEAKY, OLDER])["backfillId"]
    wait_for(lambda: ask(STATUS, id=backfill)["status"].startswith("COMPLETED"), 400)
    assert project.store.manifest("metrics", OLDER) and not project.store.manifest("trained_variants", LEAKY)
    assert "The split leaks" in project.require("_failures", f"folds.{LEAKY}").warnings[0]
