"""Dask, S3 and PostgreSQL, each started here on loopback."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline_tests.postgres import postgresql
from recsys_pipeline_tests.support import (
    build,
    free_port,
    listens,
    models,
    needs_extra,
    planted_log,
    recsys,
    results,
    running,
    wait_for,
    write_study,
)

pytestmark = pytest.mark.slow

BIN = Path(sys.executable).parent
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
MODELS = models("popular", "ease", "item_knn") + models("als", factors=[2, 4, 8], alpha=[1, 2, 3, 4])


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("local"), planted_log(), split="folds = 1", rest=MODELS)
    return study, results(build(study, "leaderboard"))


def test_dask_gives_the_local_tables_although_a_worker_is_killed(local, tmp_path):
    needs_extra("dask")
    from distributed import Client

    address = f"tcp://127.0.0.1:{(port := free_port())}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    study = write_study(tmp_path, planted_log(), split="folds = 1", rest=f'[compute]\ndask = "{address}"\n{MODELS}')
    with ExitStack() as stack:
        stack.enter_context(running(BIN / "dask", "scheduler", "--port", port, *loopback, **QUIET))
        wait_for(lambda: listens(port))
        worker = [BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", *loopback]
        workers = [stack.enter_context(running(*worker, **QUIET)) for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
        run = stack.enter_context(ThreadPoolExecutor(1)).submit(build, study, "leaderboard")
        wait_for(lambda: run.done() or len(Project(study).store.keys("_trials")) >= 2)
        workers[0].kill()
        assert not run.done()
        assert trial_counts(run.result()) == {"fitted": 30, "reused": 0, "failed": 0}
    assert results(run.result()) == local[1]


def test_dagsters_storage_may_be_on_postgresql(local, tmp_path):
    needs_extra("postgres")
    import psycopg2

    with postgresql() as url:
        run = recsys("run", local[0], "--store", tmp_path, RECSYS_POSTGRES_URL=url.replace("@", ":50%25off@"))
        assert run.returncode == 0, run.stderr
        with psycopg2.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute("SELECT DISTINCT status FROM runs")
            assert cursor.fetchall() == [("SUCCESS",)]
    assert results(Project(local[0], tmp_path)) == local[1]
