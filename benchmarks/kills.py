"""Kill a run and its workers at a seeded moment, run again, and compare every table with a clean run's.

    python benchmarks/kills.py [KILLS]

Two kills in three come at any moment of the run. The third comes inside one of `AIMED_AT`, which are too short to be
hit often by chance. Each run is a fork of this process, which spares it the imports.
"""

import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import print_table

import recsys_pipeline.orchestration.runs
import recsys_pipeline.report.page  # noqa: F401
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.simulation.demo import write_demo
from recsys_pipeline.sweep.worker import warm_up

AIMED_AT = ("impression_files", "impression_metrics", "lifts", "forecast", "repeats", "history", "export", "id_joins")
REST = """
[compute]
workers = 1
[export]
[[models]]
family = ["popular", "als"]
[[models]]
family = "item_knn"
neighbours = 15
"""
FORK = multiprocessing.get_context("fork")


class Kill(NamedTuple):
    stage: str | None  # from whose start the delay counts. Without one, from the run's
    delay: float


def run(study: Path, store: Path, kill: Kill | None) -> None:
    """Writes each stage's name to a file beside the store as it begins, and its seconds as it ends."""
    os.setsid()
    build = Planner._build

    def arm(stage: str | None) -> None:
        if kill and kill.stage == stage:
            threading.Timer(kill.delay, os.killpg, (0, signal.SIGKILL)).start()

    def watched(planner: Planner, stage: AnyStage, key: str) -> None:
        with store.with_suffix(".log").open("a", buffering=1) as log:
            arm(stage.name)
            print(stage.name, file=log)
            started = time.perf_counter()
            build(planner, stage, key)
            print(stage.name, time.perf_counter() - started, file=log)

    Planner._build = watched
    store.with_suffix(".log").write_text("start 0\n")
    arm(None)
    with Project(study, store) as project:
        sys.exit(len(run_study(project)))


def apart(work: Callable[..., object], *arguments: object) -> int | None:
    process = FORK.Process(target=work, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def tables(study: Path, store: Path) -> dict[str, object]:
    """Files are named by their content, which `path` checks."""
    project = Project(study, store)
    return {
        name: [Path(project.store.path(file)).name for file in files] for name, files in project.table_files().items()
    }


def survives(study: Path, clean: dict[str, object], seed: int, kill: Kill) -> tuple[str, bool]:
    """Where the kill landed, and whether the next run ends with the clean tables."""
    store = study.with_name(f"killed-{seed}")
    assert apart(run, study, store, kill) == -signal.SIGKILL
    last = store.with_suffix(".log").read_text().splitlines()[-1].split()
    is_whole = apart(run, study, store, None) == 0 and tables(study, store) == clean
    shutil.rmtree(store)
    print(seed, kill, last[0], is_whole, file=sys.stderr)
    return last[0], is_whole


if __name__ == "__main__":
    warm_up("numpy")
    with tempfile.TemporaryDirectory() as scratch:
        apart(write_demo, Path(scratch), 0.1)  # DuckDB's threads would not survive the forks
        (study,), store = Path(scratch).rglob("demo.toml"), Path(scratch) / "clean"
        study.write_text(study.read_text().replace("[split]", "[split]\nfolds = 1\nholdout = false") + REST)
        started = time.perf_counter()
        assert apart(run, study, store, None) == 0
        ended = [line.split() for line in store.with_suffix(".log").read_text().splitlines() if " " in line]
        seconds = {None: time.perf_counter() - started} | {name: float(spent) for name, spent in ended}
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 100)
        stages = [None if seed % 3 else AIMED_AT[seed // 3 % len(AIMED_AT)] for seed in seeds]
        kills = [Kill(stages[seed], random.Random(seed).random() * seconds[stages[seed]]) for seed in seeds]
        with ProcessPoolExecutor(mp_context=FORK) as pool:
            outcomes = list(pool.map(partial(survives, study, tables(study, store)), seeds, kills))
    landed, whole = Counter(stage for stage, _ in outcomes), Counter(stage for stage, ok in outcomes if ok)
    rows = [[stage, count, whole[stage]] for stage, count in landed.most_common()]
    print_table(["killed in or just after", "kills", "whole afterwards"], [*rows, ["all", len(kills), whole.total()]])
