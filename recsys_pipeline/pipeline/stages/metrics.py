"""Metric tables."""

from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy

from recsys_pipeline.metrics.fold_tests import score_fold
from recsys_pipeline.metrics.registry import HIT_METRICS
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.leaks import LEAK_CHECK, LeakSearch, leak_check
from recsys_pipeline.pipeline.results.lists import load_lists, recommendations
from recsys_pipeline.pipeline.results.metrics import MetricFacts, metrics
from recsys_pipeline.pipeline.results.own_metrics import (
    load_own_metrics,
    own_metrics,
)
from recsys_pipeline.pipeline.results.seal import note_scored, seal
from recsys_pipeline.pipeline.results.variants import resolved_evaluation
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sql import literals, reader, scalar
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.tradeoffs import offline_table


@stage(
    metrics,
    "evaluation",
    inputs=[recommendations, own_metrics, seal],
    checks={
        "denominators_agree": "Every metric row rests on as many queries as its fold has.",
        LEAK_CHECK: "Outside lists are dated before the fold, and show no sign of having seen its test.",
    },
)
def build_metrics(context: Context, key: str) -> Output[MetricFacts]:
    """Every metric of every variant, for each test, k and view. Hit metrics average over all known queries."""
    fold = load_fold(context, key)
    lists = load_lists(context, fold)
    own_of = partial(load_own_metrics, context, key)
    table, scores = score_fold(fold, lists.variants, lists.read, resolved_evaluation(context), own_of)
    hits = [context.write("_hits", _hits_table(test, found.hits)) for test, found in scores.items()]
    tops = {test: np.stack(list(found.tops.values())) for test, found in scores.items()}
    set_aside = LeakSearch(context, fold, lists, scores).set_aside()
    compared = table.filter(~pc.field("variant").isin(pa.array(set_aside, pa.string())))
    own = context.find(own_metrics, key)
    own_of_hits = [one.name for one in own.facts.described if one.counts == "hits"] if own else []
    note_scored(context, key)
    return Output(
        {"metrics": table, "_hits": hits},
        MetricFacts(tests=list(scores), variants=lists.variants, set_aside=set_aside),
        blobs={"tops": context.write_bytes("tops", safetensors.numpy.save(tops), ".safetensors")},
        notes=_plotted_values(compared, context.study.evaluation.stated_objective),
        checks=[check_denominators(table, fold, own_of_hits), leak_check(set_aside)],
        warnings=[f"{text.removesuffix('.')} ({test} test)." for test in scores for text in scores[test].warnings],
    )


def _plotted_values(table: pa.Table, objective: Objective) -> dict[str, float]:
    """The best value on this fold, and that of the popular list. The Dagster UI plots them by week."""
    if objective.metric not in table["metric"].unique().to_pylist():
        return {}
    rows = offline_table(
        table.filter(pc.field("metric") == objective.metric), objective.test or table["test"][0].as_py()
    )
    is_in_view = rows.iqr_coef.isna() if objective.iqr_coef is None else rows.iqr_coef == objective.iqr_coef
    values = rows[is_in_view & (rows.k == objective.k)].set_index("variant").value
    found = {"best": values.max(), "popular": values.get("popular")}
    return {
        f"{name} {objective.metric}@{objective.k}": float(value) for name, value in found.items() if pd.notna(value)
    }


def _hits_table(test: str, hits: dict[str, Hits]) -> pa.Table:
    variant = np.repeat(np.arange(len(hits), dtype=np.int32), [len(found.query) for found in hits.values()])
    columns = {name: np.concatenate([getattr(found, name) for found in hits.values()]) for name in Hits._fields}
    return pa.table({"test": pa.repeat(test, len(variant)), "variant": variant, **columns})


def check_denominators(table: pa.Table, fold: Fold, own_of_hits: Collection[str] = ()) -> Check:
    """Counts the fold's own tables, apart from the engine. Only views that drop targets may lose queries."""
    with reader() as db:
        db.register("metrics", table)
        db.register("targets", fold.tables["targets"])
        db.register("queries", fold.tables["queries"])
        wrong = scalar(
            db,
            f"""SELECT count(*) FROM metrics
            LEFT JOIN (SELECT test, count(DISTINCT query_id) AS known FROM targets GROUP BY test) USING (test)
            WHERE NOT coalesce(CASE
                WHEN NOT list_contains({literals([*HIT_METRICS, *own_of_hits, "serendipity"])}, metric)
                    THEN queries BETWEEN 1 AND (SELECT count(*) FROM queries)
                WHEN view IN ('full', 'iqr') THEN queries = known
                ELSE queries BETWEEN 1 AND known END, false)""",
        )
    message = f"{wrong:,} of {table.num_rows:,} metric rows disagree with the fold's number of queries."
    return Check(name="denominators_agree", passed=not wrong, message=message, figures={"wrong rows": wrong})
