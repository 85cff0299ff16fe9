"""A simulated shop of 5 and of 50 million events, from files to the report, with 10 variants."""

import csv
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import RECSYS, measure, print_table

from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings

ITEMS, WEEKS = 100_000, 20
STUDY = """[log]
path = "events"
columns = { user = "user_id", item = "item_id", time = "time", event = "event" }
# The test week keeps a share of its users, so that there are about a tenth as many queries as users.
where = "time < '2024-05-13' OR hash(user_id) % 9 < 2"
[split]
folds = 1
holdout = false
last_window = 2024-05-13
[[models]]
family = "popular"
days = [7, 28, 365]
[[models]]
family = "item_knn"
weighting = "bm25"
neighbours = [10, 50, 100, 200]
[[models]]
family = "pure_svd"
factors = [16, 32]
[[models]]
family = "als"
factors = 16
iterations = 5
"""
COUNTS = """SELECT (SELECT count(*) FROM events), (SELECT count(DISTINCT user_id) FROM events), queries,
(SELECT count(*) FROM trials WHERE status = 'fitted') FROM folds"""


def write(users: int, folder: Path) -> None:
    settings = ShopSettings(users=users, items=ITEMS, weeks=WEEKS, sessions_per_week=1.1)
    write_shop(Shop(settings), folder, ".parquet", impressions=False)
    (folder / "study.toml").write_text(STUDY)


if __name__ == "__main__":
    rows = []
    for users in list(map(int, sys.argv[1:])) or (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as name:
            with ProcessPoolExecutor(1) as aside:  # so that its memory is given back
                aside.submit(write, users, Path(name)).result()
            run = measure(*RECSYS, "run", Path(name) / "study.toml", "--json")
            counts = list(csv.reader(measure(*RECSYS, "query", Path(name) / "study.toml", COUNTS).stdout.splitlines()))
        rows.append([*counts[1], run.seconds, run.peak_gb])
    print_table(["events", "users", "queries", "variants", "seconds", "peak GB"], rows)
