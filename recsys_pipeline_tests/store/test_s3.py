"""A store on a local S3 server. Each cache folder stands for a machine of its own."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.watching import watched_versions
from recsys_pipeline.store import lease
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.remote import RemoteStore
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


@pytest.fixture(scope="module")
def bucket():
    needs(find_spec("s3fs") and find_spec("moto"), "the s3 extra and moto")
    import s3fs

    port, quiet = free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    server = [Path(sys.executable).with_name("moto_server"), "--host", "127.0.0.1", "--port", port]
    with pytest.MonkeyPatch.context() as patch, running(*server, **quiet):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
            patch.setenv(f"AWS_{name}", value)
        wait_for(lambda: listens(port))
        s3fs.S3FileSystem.clear_instance_cache()
        files = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
        files.mkdir("shop")
        yield files


@pytest.fixture
def on_machine(tmp_path, monkeypatch):
    def open_store(machine, url):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / machine))
        return RemoteStore(url)

    return open_store


def test_a_run_finishes_while_its_store_is_opened_again_and_again(bucket, on_machine, tmp_path):
    local = write_study(tmp_path, planted_log(), split="folds = 1", rest=models("popular", "ease", "als"))
    (study := tmp_path / "remote.toml").write_text(local.read_text().replace('"log.csv"', '"s3://shop/logs"'))
    bucket.put_file(str(tmp_path / "log.csv"), "shop/logs/log.csv")

    def run(machine):
        done = recsys("run", study, "--store", "s3://shop/store", "--json", XDG_CACHE_HOME=str(tmp_path / machine))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["fitted"]

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, machine) for machine in ("first", "second")]
        while not all(started.done() for started in runs):
            on_machine("first", "s3://shop/store").manifest("log_files", "all")
            time.sleep(1)
    assert sorted(started.result() for started in runs) == [0, 6]
    on_machine("third", "s3://shop/store")
    assert results(Project(study, "s3://shop/store")) == results(build(local, "leaderboard"))
    assert bucket.exists("shop/store/report.html")


def test_writers_with_separate_caches_never_overlap(bucket, on_machine, monkeypatch):
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.02)
    stores = [on_machine(f"machine-{number}", "s3://shop/counted") for number in range(3)]

    def count(store):
        for _ in range(4):
            with store.writing(lambda: None):
                before = store.manifest("_count", "all") or Manifest(details={"count": 0})
                time.sleep(0.05)
                store.publish("_count", "all", Manifest(details={"count": before.details["count"] + 1}))

    with ThreadPoolExecutor() as pool:
        list(pool.map(count, stores))
    assert on_machine("reader", "s3://shop/counted").manifest("_count", "all").details == {"count": 12}


def test_a_silent_writer_is_succeeded_and_may_write_no_more(bucket, on_machine, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.5)
    silent, successor = (on_machine(name, "s3://shop/expired") for name in ("silent", "successor"))
    with silent.writing(lambda: None), successor.writing(lambda: None):
        successor.publish("_note", "all", Manifest())
        with pytest.raises(UserError, match="taken over"):
            silent.publish("_note", "all", Manifest())


def test_a_sensor_tick_asks_for_a_listing_and_not_for_each_file(bucket, tmp_path, monkeypatch):
    bucket.pipe({f"shop/many/{number}.csv": b"" for number in range(60)})
    study = write_study(tmp_path, [])
    study.write_text(study.read_text().replace('"log.csv"', '"s3://shop/many"'))
    requests, call = [], type(bucket)._call_s3
    monkeypatch.setattr(type(bucket), "_call_s3", lambda *given, **named: requests.append(1) or call(*given, **named))
    before = watched_versions(Project(study))
    assert 0 < len(requests) < 10
    bucket.pipe_file("shop/many/7.csv", b"changed")
    assert watched_versions(Project(study)) != before
