"""What the analysis and the report cost for 150 variants, on a simulated shop with 20,000 users in its test."""

import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
from harness import print_table
from worlds import IMPRESSIONS

from recsys_pipeline.metrics.impressions import impression_metrics
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings

SHOP = ShopSettings(users=54_000, items=4243)
STAGES = ("alignment", "leaderboard", "lifts", "forecast", "tradeoffs", "test_comparison", "verdict", "report")
# The demo's files, judged on all events. item_knn is quick to fit, and the analysis costs the same for any lists.
STUDY = f"""{files("recsys_pipeline.simulation").joinpath("demo.toml").read_text().partition("[relevance]")[0]}
{IMPRESSIONS.replace("PATH", "impressions")}[online]
path = "online.csv"
[verdict]
baseline = "item_knn-neighbours=15"
[split]
folds = 1
holdout = false
[[models]]
family = "item_knn"
neighbours = {list(range(5, 155))}
"""
RESULTS = "variant,users,conversions\n" + "".join(
    f"item_knn-neighbours={n},50000,{1000 + n}\n" for n in (15, 40, 90, 150)
)

if __name__ == "__main__":
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch)  # name a folder to keep the lists for another run
        study, store = folder / "study.toml", folder / "store"
        if not study.exists():
            write_shop(Shop(SHOP), folder)
        study.write_text(STUDY)
        (folder / "online.csv").write_text(RESULTS)
        with Project(study, store) as project:
            Planner(project, GRAPH, skip=["report"]).update()
            planner = Planner(project, GRAPH)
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
