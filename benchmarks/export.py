"""Top-20 lists from ALS for a million simulated users and 100,000 items, beside implicit with the same factors.

    python benchmarks/export.py [USERS]

Ours is the export's path, from a fitted model to a Parquet file. implicit's lists stay in memory as numbers.
With rules, at most 3 items are of one of 200 categories, and 2 places go to the newest 2% of the items. Categories are
either drawn at random, or follow the item factors, so that a user's best items crowd into a few.
"""

import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import measure, print_table
from threadpoolctl import threadpool_limits

from recsys_pipeline.models.families.als import Als, AlsConfig
from recsys_pipeline.serving.fitted import LISTS, Fitted
from recsys_pipeline.serving.writing import write_export
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.training import EVENT_COLUMNS
from recsys_pipeline.study.rules import Rules
from recsys_pipeline.study.split import Split

ITEMS, EVENTS_EACH, K, FITTED_USERS = 100_000, 10, 20, 100_000
RULES, CATEGORIES, NEW_SHARE = Rules(max_per_category=3, new_items=2), 200, 0.02
PEER_BATCH = 10_000
COMPARED = 1000  # users whose lists are compared


def simulated(users: int) -> tuple[Als, Fold]:
    """Item factors come from a short fit on some of the users, and the others are folded in."""

    def fold_of(count: int) -> Fold:
        kept = pairs[: np.searchsorted(pairs, count * ITEMS)]
        user, item = (column.astype(np.int32) for column in np.divmod(kept, ITEMS))
        never = pa.nulls(len(kept), pa.timestamp("us"))
        tables = {
            "_users": pa.table({"user_id": pa.array(np.arange(count) + 10**7).cast("string")}),
            "_catalogue": pa.table({"item_id": pa.array(np.arange(ITEMS) + 10**7).cast("string")}),
            "_pairs": pa.table({"user": user, "item": item, "weight": np.ones(len(kept), "f"), "last_positive": never}),
            "_context": pa.schema(dict.fromkeys(EVENT_COLUMNS, pa.int64())).empty_table(),
        }
        return Fold(Window("all"), Split(), tables)

    taken = (ITEMS * np.random.default_rng(0).random(users * EVENTS_EACH) ** 2).astype(np.int64)
    pairs = np.unique(np.repeat(np.arange(users), EVENTS_EACH) * ITEMS + taken)
    model, fold = Als(AlsConfig(iterations=2, regularization=1)), fold_of(users)
    model.fit(fold_of(min(users, FITTED_USERS)).train)
    model.user_factors = model.fold_in(fold.train.positives)
    return model, fold


def describe(fold: Fold, model: Als, by_taste: bool) -> None:
    """Give the items their categories and ages."""
    rng, factors = np.random.default_rng(1), model.item_factors
    category = rng.integers(CATEGORIES, size=ITEMS)
    if by_taste:
        centres = factors[rng.choice(np.flatnonzero(factors.any(axis=1)), CATEGORIES)]
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        category = np.concatenate([(part @ centres.T).argmax(axis=1) for part in np.array_split(factors, 100)])
    new = rng.permutation(ITEMS)[: int(NEW_SHARE * ITEMS)].astype(np.int32)
    fold.train.items = fold.train.items.append_column("category", pa.array(category))
    fold.train.newest = lambda days: new


def ours(model: Als, fold: Fold, folder: str, rules: Rules | None = None) -> Callable[[], np.ndarray]:
    lists = Fitted("als", model, fold, rules).lists(fold.train.user_ids, K)
    write_export(lists, LISTS, path := f"{folder}/lists.parquet", Path(folder, "scratch"))
    return lambda: next(pq.ParquetFile(path).iter_batches(COMPARED * K))["item_id"].cast("int64").to_numpy() - 10**7


def peer(model: Als, fold: Fold, folder: str) -> Callable[[], np.ndarray]:
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    theirs, seen = AlternatingLeastSquares(model.config.factors), csr_matrix(fold.train.positives)
    theirs.user_factors, theirs.item_factors = model.user_factors, model.item_factors
    batches = np.array_split(np.arange(fold.train.n_users), max(1, fold.train.n_users // PEER_BATCH))
    with threadpool_limits(1, "blas"):  # as implicit advises, since it has threads of its own
        lists = [theirs.recommend(batch, seen[batch], N=K)[0] for batch in batches]
    return lambda: lists[0][:COMPARED].ravel()


if __name__ == "__main__":
    users, ruled = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, partial(ours, rules=RULES)
    sides = {"recsys-pipeline": ours, "rules, random categories": ruled, "rules, categories by taste": ruled}
    sides["implicit"] = peer
    if sys.argv[2:]:  # one side, in a process of its own
        fitted = simulated(users)
        describe(fitted[1], fitted[0], by_taste="taste" in sys.argv[2])
        for rules in (None, RULES):  # compiles the kernels
            list(Fitted("warm", *fitted, rules).lists(fitted[1].train.user_ids[:100], K))
        with tempfile.TemporaryDirectory() as name:
            started, cpu = time.perf_counter(), time.process_time()
            first_lists = sides[sys.argv[2]](*fitted, name)
            seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            print(json.dumps([seconds, cpu, peak, first_lists().tolist()]))
    else:
        found = {
            side: json.loads(measure(sys.executable, os.path.abspath(__file__), users, side).stdout) for side in sides
        }
        plain = found["implicit"][-1]
        rows = [[side, users, *rest, float(np.mean(np.equal(lists, plain)))] for side, (*rest, lists) in found.items()]
        print_table(["", "users", "seconds", "CPU seconds", "peak GB", "places that agree"], rows)
