"""Sparse EASE on a simulated catalogue of 100,000 items, beside item_knn and popular."""

import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table
from one_fold import last_fold, run_family

ITEMS, USERS, TOPICS, EVENTS = 100_000, 100_000, 500, 2_000_000
STUDY = """
log = { path = "log.parquet", columns = { user = "user_id", item = "item_id" } }
split = { protocol = "untimed", test_share = 0.001 }
models = [{ family = "popular" }]
"""

if __name__ == "__main__":
    # Each user keeps to two topics, and a topic's first items are its most popular.
    rng = np.random.default_rng(0)
    user = rng.integers(USERS, size=EVENTS)
    topic = rng.integers(TOPICS, size=(USERS, 2))[user, rng.integers(2, size=EVENTS)]
    item = topic + TOPICS * (ITEMS // TOPICS * rng.random(EVENTS) ** 2).astype(int)
    with tempfile.TemporaryDirectory() as name:
        pd.DataFrame({"user_id": user, "item_id": item}).to_parquet(Path(name, "log.parquet"))
        Path(name, "study.toml").write_text(STUDY)
        fold = last_fold(Path(name, "study.toml"))
        runs = {family: run_family(fold, family) for family in ("popular", "item_knn", "sparse_ease")}
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{np.count_nonzero(fold.train.popularity):,} trained items. The whole process peaked at {peak:.2f} GB.")
    print_table(["family", "ndcg@10", "seconds"], [[family, run.ndcg, run.seconds] for family, run in runs.items()])
