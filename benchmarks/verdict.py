"""What the analysis and the report cost for 150 variants, on a simulated shop with 20,000 users in its test."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import print_table

from recsys_pipeline.api.simulated import run_planned_test
from recsys_pipeline.metrics.impressions import impression_metrics
from recsys_pipeline.pipeline.planner import Planner
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.simulation.demo import ONLINE, demo_shop, write_demo

SCALE = 18
STAGES = ("alignment", "leaderboard", "lifts", "forecast", "tradeoffs", "test_comparison", "verdict", "report")
# Quick to fit: the analysis costs the same whatever made the lists.
REST = f"""
[split]
folds = 1
holdout = false
[[models]]
family = "item_knn"
neighbours = {list(range(5, 155))}
"""

if __name__ == "__main__":
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        store = sys.argv[1] if sys.argv[1:] else scratch  # name a store to keep the lists for another run
        study = write_demo(Path(store), SCALE)
        study.write_text(study.read_text().removesuffix(REST) + REST)
        with Project(study, store) as project:
            Planner(project, skip=["report"]).update()
            if not study.with_name(ONLINE).exists():
                run_planned_test(project, demo_shop(SCALE), study.with_name(ONLINE), 1)
            planner = Planner(project)
            for parsed in project.require("impression_files").cached_work["_parsed_files"]:
                project.store.revoke("_parsed_files", parsed)
            for name in ("impression_files", "impression_metrics", *STAGES):
                key = project.keys(planner.stages[name].scope)[-1]
                project.store.revoke(name, key)
                started = time.perf_counter()
                planner.materialize(planner.stages[name], key)
                rows.append([name, time.perf_counter() - started])
        print(project.table("folds", "folds", project.windows()[0].fold)["queries"][0], "users in the test")
        print(project.require("impression_files").rows("impressions"), "impressions")
    rng, size = np.random.default_rng(0), 1_000_000
    columns, started = (rng.integers(0, 50_000, size), rng.random(size) < 0.3, rng.random(size)), time.perf_counter()
    impression_metrics(*columns)
    print_table(["", "seconds"], [*rows, ["uauc, auc and log loss of a million rows", time.perf_counter() - started]])
