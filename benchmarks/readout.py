"""What reading experiments adds to a run: from a simulated log of a million users, and from a file of 10,000 rows."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measure, print_table

from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.sources import sessions
from recsys_pipeline.pipeline.results.variants import variants
from recsys_pipeline.sql import connect, literal
from recsys_pipeline.store.store import PARSED

USERS, EVENTS, ROWS = 1_000_000, 20_000_000, 10_000
LOG = '[log]\npath = "log.parquet"\ncolumns = { user = "user", item = "item", time = "time", revenue = "paid" }\n'
FROM_THE_LOG = f"""{LOG}
[[models]]
family = ["popular", "item_knn"]
[[experiments]]
name = "spring"
arms = {{ popular = 0.5, item_knn = 0.5 }}
start = 2024-01-15
outcome = "revenue"
"""
FROM_A_FILE = f"""{LOG}
[split]
folds = 1
holdout = false
[online]
path = "results.csv"
[verdict]
baseline = "item_knn-neighbours=5"
[[models]]
family = "item_knn"
neighbours = {list(range(5, 155))}
"""


def write_study(folder: Path, text: str, users: int, events: int, items: int) -> Path:
    """Six weeks, of which the experiment has four. Every event is a purchase, which is the most work."""
    folder.mkdir()
    with connect() as db:
        db.execute(f"""COPY (SELECT 'u' || range % {users} AS user, 'i' || hash(range, 1) % {items} AS item,
            make_timestamp((1704067200 + hash(range, 2) % (42 * 86400))::BIGINT * 1000000) AS time,
            (1 + hash(range, 3) % 9000) / 100 AS paid
            FROM range({events})) TO {literal(str(folder / "log.parquet"))}""")
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


def results(experiments: int) -> pd.DataFrame:
    """Each has the baseline and three other arms, so that no two can be joined."""
    rng = np.random.default_rng(0)
    arms = [[5, *rng.choice(np.arange(6, 155), 3, replace=False)] for _ in range(experiments)]
    rows = pd.DataFrame({"experiment": np.repeat(range(experiments), 4), "users": 5000})
    names = [f"item_knn-neighbours={count}".removesuffix("-neighbours=100") for count in np.ravel(arms)]
    return rows.assign(variant=names, conversions=rng.binomial(5000, 0.02, len(rows)))


def rebuild(study: str, names: list[str]) -> None:
    """Prints the seconds, and the process's peak memory in GB before and after."""
    with Project(Path(study)) as project:
        planner = Planner(project, GRAPH)
        planner.plan()
        before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
        for name in names:
            project.store.revoke(name, "all")
            planner.materialize(planner.stages[name], "all")
        print(time.perf_counter() - started, before / 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)


def timed(study: Path, *names: str) -> list[float]:
    return list(map(float, measure(sys.executable, __file__, study, *names).stdout.split()))


if __name__ == "__main__" and sys.argv[1:]:
    rebuild(sys.argv[1], sys.argv[2:])
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        small, by_size = write_study(Path(scratch, "small"), FROM_A_FILE, 500, 10_000, 200), []
        for count in (1, ROWS // 4):
            results(count).to_csv(small.with_name("results.csv"), index=False)
            with Project(small) as project:
                if count == 1:
                    Planner(project, GRAPH).update()
                for key in project.require("verdict").cached_work[PARSED]:
                    project.store.revoke(PARSED, key)
            by_size.append(timed(small, "alignment", "forecast", "verdict", "report"))
        large = write_study(Path(scratch, "large"), FROM_THE_LOG, USERS, EVENTS, 50_000)
        with Project(large) as project:
            Planner(project, GRAPH).update([sessions, variants])
        seconds, before, after = timed(large, "experiment_results")
    (few_seconds, _, few_gb), (many_seconds, _, many_gb) = by_size
    rows = [[f"{ROWS:,} rows of results, over 4", many_seconds - few_seconds, many_gb - few_gb]]
    print_table(["", "seconds added", "GB added"], [*rows, [f"{EVENTS:,} events", seconds, after - before]])
