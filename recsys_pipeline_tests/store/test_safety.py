import errno
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys_pipeline.cli.main import main
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.store.store import Store
from recsys_pipeline_tests.support import (
    build,
    models,
    planted_log,
    recsys,
    results,
    running,
    select,
    wait_for,
    write_study,
)

KILLS = int(os.environ.get("RECSYS_KILLS", "3"))
WRITER = """
import sys
from pathlib import Path
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.project import Project
planner = Planner(Project(Path(sys.argv[1])))
for week in sys.argv[2:]:
    planner.materialize(planner.stages["sessions"], week)
"""


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """A study, its tables, and how long it runs once its store exists."""
    study = write_study(
        tmp_path_factory.mktemp("clean"), planted_log(), split="folds = 2", rest=models("popular", "als", "ease")
    )
    assert recsys("run", study).returncode == 0
    root = Project(study).store.root
    return (
        study,
        results(Project(study)),
        (root / "report.html").stat().st_mtime - (root / "store.json").stat().st_mtime,
    )


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_any_moment_loses_nothing(clean, tmp_path, seed):
    study, expected, seconds = clean
    with running(sys.executable, "-m", "recsys_pipeline", "run", study, "--store", tmp_path, stderr=subprocess.DEVNULL):
        wait_for((tmp_path / "store.json").exists)
        time.sleep(seconds * (seed + random.Random(seed).random()) / KILLS)
    assert recsys("run", study, "--store", tmp_path).returncode == 0
    assert results(Project(study, tmp_path)) == expected


def test_two_runs_on_one_store_fit_each_variant_once(clean, tmp_path):
    study, expected, _ = clean
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: recsys("run", study, "--store", tmp_path, "--json"), range(2)))
    assert sorted(json.loads(run.stdout)["fitted"] for run in runs) == [0, 9]
    assert results(Project(study, tmp_path)) == expected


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


def test_eight_weeks_are_written_by_four_processes_while_one_reads(tmp_path):
    log = planted_log(weeks=8)
    project = build(study := write_study(tmp_path, log), "raw_events")
    weeks = list(project.weeks())
    whole = dict(select(project, "SELECT date_trunc('week', time)::DATE, count(*) FROM raw_events GROUP BY ALL"))
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, study, *weeks[at::4]]) for at in range(4)]
    seen = {}
    while any(writer.poll() is None for writer in writers) or len(seen) < 8:
        assert not any(writer.poll() for writer in writers)
        if project.store.keys("sessions"):
            seen = dict(select(project, "SELECT date_trunc('week', time)::DATE, count(*) FROM events GROUP BY ALL"))
            assert seen.items() <= whole.items()
        time.sleep(0.05)
    assert sum(seen.values()) == len(log)
