"""The metric engine on 150 variants, 20,000 queries and 30 ranks, beside RecTools' calc_metrics. Lists are random."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import measure, print_table, rectools_python

from recsys_pipeline import evaluate
from recsys_pipeline.metrics.engine import hit_metrics, in_threads
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.metrics.views import Debiaser, full_view
from recsys_pipeline.study.evaluation import DEFAULT_IQR_COEFS, DEFAULT_K

VARIANTS, QUERIES, RANKS, ITEMS, TARGETS = 150, 20_000, 30, 10_000, 8
TIMED_IN_RECTOOLS = 3


def problem(queries: int, variants: int, targets: int = TARGETS) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Targets and lists both favour popular items, so that there are hits and debiasing bites."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(queries), rng.geometric(1 / targets, queries) if targets == TARGETS else targets)
    item = (ITEMS ** rng.random(len(user))).astype(int) if targets == TARGETS else np.arange(len(user)) * 7 % ITEMS
    test = pd.DataFrame({"user_id": user, "item_id": item}).drop_duplicates()
    if targets != TARGETS:
        test = pd.concat([test, pd.DataFrame({"user_id": np.arange(9000) % queries, "item_id": np.arange(9000) % 97})])
    steps = (rng.integers(1, 3 + variant % 20, (queries, RANKS), np.int32) for variant in range(variants))
    return test, [part.cumsum(axis=1, dtype=np.int32) for part in steps]


def as_frame(lists: list[np.ndarray]) -> pd.DataFrame:
    variant, user, place = (part.ravel() for part in np.indices((len(lists), *lists[0].shape)))
    columns = {"variant": variant, "user_id": user, "item_id": np.ravel(lists).astype(np.int64), "rank": place + 1}
    return pd.DataFrame(columns, copy=False)


def engine(test: pd.DataFrame, lists: list[np.ndarray], view: str) -> None:
    ids = [pa.array(np.arange(count)).cast(pa.string()) for count in (len(lists[0]), ITEMS)]
    targets = Targets.from_codes(*ids, test.user_id.to_numpy(), test.item_id.to_numpy())
    debiaser, hits = Debiaser(targets), in_threads(targets.hits, lists)
    views = map(debiaser.exact, DEFAULT_IQR_COEFS) if view == "iqr" else debiaser.sampled(DEFAULT_IQR_COEFS, 0)
    named = {str(number): part for number, part in enumerate(hits)}
    hit_metrics(targets, named, [full_view(targets), *views], DEFAULT_K, fold="all", test="logged")


def best_of_three(work: Callable[..., object], *arguments: object, **options: object) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work(*arguments, **options)
        times.append(time.perf_counter() - started)
    return min(times)


if __name__ == "__main__":
    test, lists = problem(QUERIES, VARIANTS)
    with tempfile.TemporaryDirectory() as folder:
        test.to_csv(Path(folder) / "test.csv", index=False)
        as_frame(lists[:: VARIANTS // TIMED_IN_RECTOOLS]).to_csv(Path(folder) / "lists.csv", index=False)
        theirs = VARIANTS * float(
            measure(rectools_python(), Path(__file__).with_name("engine_rectools.py"), folder).stdout
        )
    frame, rows = as_frame(lists), [[f"RecTools, scaled from {TIMED_IN_RECTOOLS} variants", theirs, 1]]
    for view in ("iqr_sampled", "iqr"):
        times = {
            f"evaluate on frames, {view}": best_of_three(evaluate, frame, test, views=["full", view]),
            f"engine on integer arrays, {view}": best_of_three(engine, test, lists, view),
        }
        rows += [[name, seconds, round(theirs / seconds)] for name, seconds in times.items()]
    print_table(["", "seconds", "times faster"], rows)
    del frame
    rows = []
    for queries, targets in ((QUERIES, TARGETS), (10 * QUERIES, TARGETS), (200, 5000)):
        test, lists = problem(queries, VARIANTS // 10, targets)
        rows.append([queries, targets, best_of_three(evaluate, as_frame(lists), test, views=["full", "iqr"])])
    print_table(["queries (15 variants, exact views)", "targets each", "seconds"], rows)
