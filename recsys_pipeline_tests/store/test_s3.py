"""A store on a local S3 server. Each cache folder stands for a machine of its own."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

from recsys_pipeline import evaluate
from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import watched_versions
from recsys_pipeline.store import lease
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.remote import RemoteStore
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
    select,
    wait_for,
    write_study,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bucket():
    needs_extra("s3")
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


LISTS = pd.DataFrame({"user_id": [f"u{user}" for user in range(120)], "item_id": "g0-00", "rank": 1})


def test_evaluate_reads_from_s3(bucket):
    parts = {"a.csv": LISTS[:60].to_csv(index=False), "b.csv": LISTS[60:].to_csv(index=False), "idle.csv": ""}
    bucket.pipe({f"shop/lists/{name}": text.encode() for name, text in parts.items()})
    bucket.pipe_file("shop/test.parquet", LISTS.assign(item_id=["g0-00", "other"] * 60).to_parquet())
    metrics = evaluate("s3://shop/lists", "s3://shop/test.parquet", k=1, views=["full"]).metrics
    assert metrics.query("metric == 'recall'").value.item() == 0.5


def test_a_study_reads_outside_lists_from_s3_and_notices_a_change(bucket, tmp_path):
    rest = models("lists", path="s3://shop/production.csv")
    study = write_study(tmp_path, planted_log(), rest=rest)
    for item in ("g0-00", "g1-00"):
        bucket.pipe_file("shop/production.csv", LISTS.assign(item_id=item).to_csv(index=False).encode())
        assert select(build(study, "recommendations"), "SELECT DISTINCT item_id FROM recommendations") == [(item,)]


def test_a_delta_table_is_read_with_the_login_of_all_other_reads(bucket, tmp_path, monkeypatch):
    needs_extra("delta")
    bucket.put(str(Path(__file__).parents[1] / "logs/exports/delta-table"), "shop/delta", recursive=True)
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    (tmp_path / "config").write_text(
        f"[profile shop]\nendpoint_url = {endpoint}\naws_access_key_id = test\naws_secret_access_key = test\n"
    )
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.delenv(f"AWS_{name}")
    # Should a client miss the profile, it must still ask nobody but the local server.
    profile = {"PROFILE": "shop", "CONFIG_FILE": str(tmp_path / "config"), "METADATA_ENDPOINT": endpoint}
    for name, value in profile.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    done = recsys(
        "evaluate", "--recommendations", "s3://shop/delta/recs", "--test", "s3://shop/delta/test.csv", "--k", 2
    )
    assert done.returncode == 0, done.stderr
    assert list(pd.read_csv(StringIO(done.stdout)).query("metric == 'recall' and view == 'full'").value) == [1]


@pytest.mark.parametrize("loss", ["the request is repeated", "the client gives up"])
def test_a_lost_reply_does_not_cost_the_lease(bucket, on_machine, monkeypatch, loss):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
    url = f"s3://shop/{loss.replace(' ', '-')}"

    def unanswered(method, **named):
        if method == "put_object":
            bucket.call_s3(method, **named)
            if loss == "the client gives up":
                raise ConnectionError
        return bucket.call_s3(method, **named)

    store = on_machine("only", url)
    with store.writing(lambda: None):
        monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)  # so that each change renews the lease first
        with monkeypatch.context() as patch, suppress(UserError if loss == "the client gives up" else ()):
            patch.setattr(store._lease._bucket, "call_s3", unanswered)
            store.publish("_note", "first", Manifest())
        store.publish("_note", "second", Manifest())
    assert on_machine("reader", url).manifest("_note", "second")
    assert json.loads(bucket.cat_file(f"{url}/writing.lease"))["holder"] is None
