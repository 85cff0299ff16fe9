"""SASRec on MovieLens small beside RecTools' with the same split and size, and semantic_id beside popular."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from harness import DATA, measure, print_table, rectools_python

from recsys_pipeline import evaluate
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sweep.tasks import lists_table
from recsys_pipeline.sweep.variants import Variant

SEEDS = (0, 1, 2)


def ndcg(lists: pd.DataFrame | Path, fold: Fold) -> float:
    metrics = evaluate(lists, fold.targets["logged"].to_pandas(), k=10, views=["full"]).metrics
    return metrics.value[metrics.metric == "ndcg"].item()


def ours(fold: Fold, family: str, seed: int) -> list[object]:
    model, queries, started = Variant.of(family, {"seed": seed}).model(), fold.queries["catalogue"], time.perf_counter()
    model.fit(fold.train)
    seconds = time.perf_counter() - started
    if family == "semantic_id":
        many = queries.take(np.arange(1000) % len(queries))
        recommend(model, many, 100)
        print(f"semantic_id: top-100 lists for 1,000 queries in {time.perf_counter() - started - seconds:.1f} s")
    lists = lists_table(recommend(model, queries, 10), queries.ids, fold, family, "catalogue").to_pandas()
    return [family, seed, seconds, ndcg(lists, fold)]


def theirs(fold: Fold, folder: Path, seed: int) -> list[object]:
    events = fold.train.events.table
    ids = {"user_id": fold.train.user_ids.take(events["user"]), "item_id": fold.train.item_ids.take(events["item"])}
    pa.table(ids | {"weight": events["weight"]}).to_pandas().to_csv(folder / "train.csv", index=False)  # in time order
    result = measure(rectools_python(), Path(__file__).with_name("sequences_rectools.py"), folder, seed)
    return ["RecTools SASRec", seed, json.loads(result.stdout.splitlines()[-1]), ndcg(folder / "lists.csv", fold)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        with Project(DATA.parent / "studies" / "movielens.toml", name) as project:
            run_study(project, skip=["trained_variants"])
        fold = load_fold(Context(project), "all")
        rows = [row for seed in SEEDS for row in (ours(fold, "sasrec", seed), theirs(fold, Path(name), seed))]
        rows += [ours(fold, family, 0) for family in ("semantic_id", "popular")]
    print_table(["model", "seed", "training seconds", "ndcg@10"], sorted(rows))
