import errno
import json
import math
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from pathlib import Path

import pytest

from recsys_pipeline.cli.main import main
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.store import Store
from recsys_pipeline_tests.support import (
    build,
    models,
    planted_log,
    recsys,
    results,
    running,
    write_study,
)

KILLS = int(os.environ.get("RECSYS_KILLS", "3"))
# It takes no lock, so that the four write at once, and it writes each file in two halves with a pause between.
WRITER = """
import sys, time
from pathlib import Path
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.store import Store

def write_slowly(path, content):
    with path.open("wb", buffering=0) as file:
        file.write(content[: len(content) // 2])
        time.sleep(0.005)
        file.write(content[len(content) // 2 :])

Path.write_bytes = write_slowly
store = Store(Path(sys.argv[1]))
print("ready", flush=True)
sys.stdin.readline()
for round in range(100):
    content = f"{sys.argv[2]} {round} ".encode() * 100
    store.publish("sessions", "week", Manifest(blobs={"rows": store.write_bytes("events", content, ".txt")}))
"""
# The command, which is killed with its workers just before its nth file would be put in place.
DOOMED = """
import itertools, os, signal, sys
from recsys_pipeline.cli.main import main

renames, fatal = itertools.count(1), int(sys.argv.pop(1))

def count(event, arguments):
    if event == "os.rename" and str(arguments[1]).startswith(sys.argv[-1]) and next(renames) == fatal:
        os.killpg(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
try:
    main()
finally:
    print(next(renames) - 1)
"""


def doomed_run(study, store, fatal):
    """Its exit status, and how many files it put in place if it lived."""
    command = [sys.executable, "-c", DOOMED, fatal, "run", study, "--store", store]
    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        printed = run.stdout.read().split()
        return run.wait(), int(printed[-1]) if printed else None


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A study, its tables, and how many files a run puts in place."""
    study = write_study(
        tmp_path_factory.mktemp("clean"), planted_log(), split="folds = 2", rest=models("popular", "als", "ease")
    )
    status, renames = doomed_run(study, Project(study).store.root, 0)
    assert status == 0
    return study, results(Project(study)), renames


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_any_moment_loses_nothing(clean, tmp_path, seed):
    study, expected, renames = clean
    fatal = math.ceil(renames * (seed + random.Random(seed).random()) / KILLS)
    assert doomed_run(study, tmp_path, fatal)[0] == -signal.SIGKILL
    assert recsys("run", study, "--store", tmp_path).returncode == 0
    assert results(Project(study, tmp_path)) == expected


@pytest.mark.slow
def test_two_runs_on_one_store_fit_each_variant_once(clean, tmp_path):
    study, expected, _ = clean
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: recsys("run", study, "--store", tmp_path, "--json"), range(2)))
    assert sorted(json.loads(run.stdout)["fitted"] for run in runs) == [0, 9]
    assert results(Project(study, tmp_path)) == expected


@pytest.mark.slow
def test_a_full_disk_is_one_message_and_the_next_run_carries_on(clean, tmp_path, monkeypatch, capsys):
    study, expected, _ = clean
    keep = Store._keep

    def fill_up(store, scratch, kind, *rest):
        if kind == "models":
            scratch.write_bytes(b"half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return keep(store, scratch, kind, *rest)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Store, "_keep", fill_up)
        patch.setattr(sys, "argv", ["recsys", "run", str(study), "--store", str(tmp_path)])
        main()
    assert "No space left on device" in capsys.readouterr().err
    assert results(build(study, "leaderboard", tmp_path)) == expected


def test_a_reader_sees_whole_results_while_four_processes_write_at_once(tmp_path):
    store, pipes = Store(tmp_path), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    store.publish("sessions", "week", Manifest(blobs={"rows": store.write_bytes("events", b"first 0 " * 100, ".txt")}))
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path, str(number)], **pipes) for number in range(4)]
    assert all(writer.stdout.readline() for writer in writers)
    for writer in writers:
        writer.stdin.close()
    authors = []
    while any(writer.poll() is None for writer in writers):
        words = Path(store.path(store.manifest("sessions", "week").blobs["rows"])).read_text().split()
        assert words == words[:2] * 100
        authors.append(words[0])
    assert [writer.returncode for writer in writers] == [0] * 4
    assert len(list(groupby(authors))) > 5  # writers that took turns would give five stretches at most


@pytest.mark.slow
def test_ctrl_c_ends_a_run_with_one_line_and_a_log_file_shows_progress_before_that(clean, tmp_path):
    command = [sys.executable, "-m", "recsys_pipeline", "run", clean[0], "--store", tmp_path]
    interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with running(*command, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible) as run:
        assert any("Training" in line for line in run.stderr)
        os.killpg(run.pid, signal.SIGINT)
        rest = run.stderr.read()
        assert run.wait() == 130 and "Traceback" not in rest and "Interrupted" in rest.splitlines()[-1]
