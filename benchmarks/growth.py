"""How a whole run grows when one dimension of a simulated study is ten times as large.

python benchmarks/growth.py [users] [items] [outside_variants] [impressions] [folds]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import RECSYS, measure, print_table
from waits import LOG, baskets

EVENTS_A_USER, WEEKS = 30, 40
MODELS = """[[models]]
family = ["popular", "item_knn", "user_knn", "rp3beta", "pure_svd", "als", "bpr", "slim", "tifu_knn", "item_graph"]
"""
LISTS = '[[models]]\nfamily = "lists"\npath = "lists.parquet"\nmade_at = 2024-01-01\n'
IMPRESSIONS = """[impressions]
path = "impressions.parquet"
columns = { user = "user_id", item = "item_id", time = "time", value = "click", position = "slot" }
"""
USUAL = {"users": 10_000, "items": 5000, "outside_variants": 100, "impressions": 500_000, "folds": 3}


def write_study(
    folder: Path,
    users: int = USUAL["users"],
    items: int = USUAL["items"],
    folds: int = 1,
    outside_variants: int = 0,
    impressions: int = 0,
) -> Path:
    folder.mkdir()
    log, rng = baskets(users, items, users * EVENTS_A_USER, WEEKS), np.random.default_rng(1)
    log.to_parquet(folder / "log.parquet")
    text = LOG.format("log.parquet") + f"[split]\nfolds = {folds}\nholdout = false\n" + MODELS
    if outside_variants:  # a top ten for every fifth user
        variant, user, rank = np.indices((outside_variants, users // 5, 10)).reshape(3, -1)
        first = rng.choice(log.item_id, len(rank) // 10).repeat(10)
        lists = {"variant": variant, "user_id": user, "item_id": (first + rank) % items, "rank": rank + 1}
        pd.DataFrame(lists).to_parquet(folder / "lists.parquet")
        text += LISTS
    if impressions:  # in pages of five
        pages = baskets(users, items, impressions * 4 // 5, WEEKS)[::4]
        shown = pages.loc[pages.index.repeat(5)].assign(slot=np.arange(impressions) % 5 + 1)
        shown["item_id"], shown["click"] = rng.choice(log.item_id, impressions), 1 * (rng.random(impressions) < 0.02)
        shown.to_parquet(folder / "impressions.parquet")
        text += IMPRESSIONS
    (folder / "study.toml").write_text(text)
    return folder / "study.toml"


def grown(dimension: str) -> list[object]:
    with tempfile.TemporaryDirectory() as scratch:
        sizes = USUAL[dimension], 10 * USUAL[dimension]
        studies = (write_study(Path(scratch, str(size)), **{dimension: size}) for size in sizes)
        usual, large = (measure(*RECSYS, "run", study, "--json") for study in studies)
    cpu = usual.cpu_seconds, large.cpu_seconds
    return [dimension, *sizes, usual.seconds, large.seconds, *cpu, cpu[1] / cpu[0], usual.peak_gb, large.peak_gb]


if __name__ == "__main__":
    header = ["", "usual", "tenfold", "seconds", "tenfold", "processor seconds", "tenfold", "times", "GB", "tenfold"]
    print_table(header, [grown(dimension) for dimension in sys.argv[1:] or USUAL])
