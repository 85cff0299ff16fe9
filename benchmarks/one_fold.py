"""What the benchmarks of single families share: one fold in memory, a timed fit on one thread, and one judge."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from harness import DATA
from threadpoolctl import threadpool_limits

from recsys_pipeline import evaluate
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sweep.tasks import lists_table
from recsys_pipeline.sweep.variants import Variant


class Run(NamedTuple):
    ndcg: float
    fit_seconds: float  # of the processor
    seconds: float  # with the lists


def last_fold(study: Path) -> Fold:
    with Project(study) as project:
        stages = list(Planner(project, GRAPH).stages)
        for failure in Planner(project, GRAPH, skip=stages[stages.index("folds") + 1 :]).update():
            raise failure
    return load_fold(Context(project), project.windows()[-1].fold)


def public_fold(name: str, folder: Path, split: str = "") -> Fold:
    """Of a study of the public data, with these further keys in [split]."""
    text = (DATA.parent / "studies" / f"{name}.toml").read_text().replace("../data", str(DATA.resolve()))
    (folder / f"{name}.toml").write_text(text.replace("[split]", f"[split]\n{split}"))
    return last_fold(folder / f"{name}.toml")


def write_for_peers(fold: Fold, folder: Path) -> None:
    """train.csv, with each user's events in order, and queries.csv."""
    train, events = fold.train, fold.train.events
    ids = {"user_id": train.user_ids.take(events.table["user"]), "item_id": train.item_ids.take(events.table["item"])}
    others = {"weight": events.table["weight"], "session": events.table["session"], "seconds": events.time // 10**6}
    pa.table(ids | others).to_pandas().to_csv(folder / "train.csv", index=False)
    pd.DataFrame({"user_id": fold.queries["catalogue"].ids.to_pylist()}).to_csv(folder / "queries.csv", index=False)


def ndcg(lists: pd.DataFrame | Path, fold: Fold) -> float:
    metrics = evaluate(lists, fold.targets["logged"].to_pandas(), k=10, views=["full"]).metrics
    return metrics.value[metrics.metric == "ndcg"].item()


def run_family(fold: Fold, family: str, **params: Any) -> Run:
    model, queries = Variant.of(family, params).model(), fold.queries["catalogue"]
    model.threads = 1
    fold.train.shared("nothing", list)  # forgets the work of earlier variants
    with threadpool_limits(1):
        started = time.process_time()
        model.fit(fold.train)
        fitted = time.process_time()
        lists = recommend(model, queries, 10)
        ended = time.process_time()
    table = lists_table(lists, queries.ids, fold, family, "catalogue").to_pandas()
    return Run(ndcg(table, fold), fitted - started, ended - started)
