"""Metric tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from pydantic import BaseModel

from recsys_pipeline.arrays import Ints, offsets_of
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.fold_tests import score_fold
from recsys_pipeline.metrics.registry import HIT_METRICS
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.scored import note_scored
from recsys_pipeline.pipeline.stage import Output, stage
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.recommenders import load_lists
from recsys_pipeline.pipeline.stages.search import load_variants
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sql import literals, reader, scalar
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.study.evaluation import Evaluation, Objective
from recsys_pipeline.sweep.variants import variant_id
from recsys_pipeline.verdict.tradeoffs import offline_table


class MetricFacts(BaseModel):
    tests: list[str]
    variants: list[str] = []  # in the order in which `_hits` numbers them


@stage(
    "fold", "evaluation", checks={"denominators_agree": "Every metric row rests on as many queries as its fold has."}
)
def metrics(context: Context, key: str) -> Output[MetricFacts]:
    """Every metric of every variant, for each test, k and view. Hit metrics average over all known queries."""
    fold = load_fold(context, key)
    lists = load_lists(context, fold)
    table, scores = score_fold(fold, lists.variants, lists.read, resolved_evaluation(context))
    hits = [context.write("_hits", _hits_table(test, found.hits)) for test, found in scores.items()]
    tops = {test: np.stack(list(found.tops.values())) for test, found in scores.items()}
    note_scored(context, key)
    return Output(
        {"metrics": table, "_hits": hits},
        MetricFacts(tests=list(scores), variants=lists.variants),
        blobs={"tops": context.write_bytes("tops", safetensors.numpy.save(tops), ".safetensors")},
        notes=_plotted_values(table, context.study.evaluation.stated_objective),
        checks=[check_denominators(table, fold)],
        warnings=[f"{text.removesuffix('.')} ({test} test)." for test in scores for text in scores[test].warnings],
    )


def named_variant(context: Context, key: str, name: str, kind: str = "recommender") -> str:
    """The id of the variant that one of the study's keys names."""
    try:
        return variant_id(name, load_variants(context, kind))
    except UserError as error:
        raise UserError(f"{context.study_path}: {key}: {error}") from None


def resolved_evaluation(context: Context) -> Evaluation:
    """The study's section, with the id of any variant that it names."""
    evaluation = context.study.evaluation
    if not evaluation.intersection:
        return evaluation
    reference = named_variant(context, "evaluation.intersection", evaluation.intersection)
    return evaluation.model_copy(update={"intersection": reference})


def _plotted_values(table: pa.Table, objective: Objective) -> dict[str, float]:
    """The best value on this fold, and that of the popular list. The Dagster UI plots them by week."""
    if not table.num_rows:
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


def load_hits(context: Context, fold: str, test: str) -> dict[str, Hits]:
    """Any hit metric in any view follows from these, without the lists."""
    stored = context.read(metrics, fold)
    variants, table = stored.facts.variants, stored.table("_hits").filter(pc.field("test") == test)
    offsets = offsets_of(table["variant"].to_numpy(), len(variants))
    columns = [np.split(table[name].to_numpy().copy(), offsets[1:-1]) for name in Hits._fields]
    return {variant: Hits(*parts) for variant, *parts in zip(variants, *columns, strict=True)}


def load_tops(context: Context, fold: str, test: str, variants: Sequence[str]) -> Ints:
    """[variant, query, place], for a sample of the queries."""
    stored = context.read(metrics, fold)
    tops = safetensors.numpy.load_file(context.path(stored.blobs["tops"]))[test]
    return tops[pd.Index(stored.facts.variants).get_indexer(variants)]


def offline_values(context: Context, test: str | None) -> pd.DataFrame:
    """`offline_table`, over the validation folds."""
    if not (keys := context.folds_with(metrics, "validation")):
        raise UserError("no validation fold has metrics yet. Materialize one first.")
    return offline_table(pa.concat_tables([context.read(metrics, key).table("metrics") for key in keys]), test)


def check_denominators(table: pa.Table, fold: Fold) -> Check:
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
                WHEN NOT list_contains({literals([*HIT_METRICS, "serendipity"])}, metric)
                    THEN queries BETWEEN 1 AND (SELECT count(*) FROM queries)
                WHEN view IN ('full', 'iqr') THEN queries = known
                ELSE queries BETWEEN 1 AND known END, false)""",
        )
    message = f"{wrong:,} of {table.num_rows:,} metric rows disagree with the fold's number of queries."
    return Check(name="denominators_agree", passed=not wrong, message=message, figures={"wrong rows": wrong})
