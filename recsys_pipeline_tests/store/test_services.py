"""Dask, S3 and PostgreSQL, each started here on loopback."""

import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest

from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.tasks import trial_counts
from recsys_pipeline_tests.support import (
    build,
    free_port,
    listens,
    models,
    needs,
    planted_log,
    recsys,
    results,
    running,
    wait_for,
    write_study,
)

BIN = Path(sys.executable).parent
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
MODELS = models("popular", "ease", "item_knn") + models("als", factors=[2, 4, 8], alpha=[1, 2, 3, 4])


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    study = write_study(tmp_path_factory.mktemp("local"), planted_log(), split="folds = 1", rest=MODELS)
    return study, results(build(study, "leaderboard"))


def test_dask_gives_the_local_tables_although_a_worker_is_killed(local, tmp_path):
    needs(find_spec("distributed"), "the dask extra")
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


def test_the_log_and_the_store_may_be_on_s3(local, tmp_path, monkeypatch):
    needs(find_spec("s3fs") and find_spec("moto"), "the s3 extra and moto")
    import s3fs

    port = free_port()
    for name in [own for own in os.environ if own.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    study = tmp_path / "study.toml"
    study.write_text(local[0].read_text().replace('"log.csv"', '"s3://shop/logs"'))
    with running(BIN / "moto_server", "--host", "127.0.0.1", "--port", port, **QUIET):
        wait_for(lambda: listens(port))
        bucket = s3fs.S3FileSystem(skip_instance_cache=True)
        bucket.mkdir("shop")
        bucket.put_file(str(local[0].with_name("log.csv")), "shop/logs/log.csv")
        for machine, fitted in (("first", 30), ("second", 0)):
            run = recsys("run", study, "--store", "s3://shop/store", "--json", XDG_CACHE_HOME=str(tmp_path / machine))
            assert json.loads(run.stdout or "{}").get("fitted") == fitted, run.stderr
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "third"))
        assert results(Project(study, "s3://shop/store")) == local[1] and bucket.exists("shop/store/report.html")


def test_dagsters_storage_may_be_on_postgresql(local, tmp_path):
    programs = Path(needs(glob.glob("/usr/lib/postgresql/*/bin"), "Debian's postgresql")[-1])
    needs(find_spec("dagster_postgres"), "the postgres extra")
    import psycopg2

    port, user = free_port(), {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as data:
        if user:
            shutil.chown(data, "postgres")
        subprocess.run(
            [programs / "initdb", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"],
            check=True,
            cwd=data,
            **user,
            **QUIET,
        )
        with running(
            programs / "postgres",
            "-D",
            data,
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            data,
            "-F",
            cwd=data,
            **user,
            **QUIET,
        ):
            wait_for(
                lambda: (
                    not subprocess.run(
                        [programs / "pg_isready", "-h", "127.0.0.1", "-p", str(port)], **QUIET
                    ).returncode
                )
            )
            run = recsys("run", local[0], "--store", tmp_path, RECSYS_POSTGRES_URL=url)
            assert run.returncode == 0, run.stderr
            with psycopg2.connect(url) as connection, connection.cursor() as cursor:
                cursor.execute("SELECT DISTINCT status FROM runs")
                assert cursor.fetchall() == [("SUCCESS",)]
    assert results(Project(local[0], tmp_path)) == local[1]
