"""What each fold's variants have scored, and the hits behind it."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from pydantic import BaseModel

from recsys_pipeline.arrays import Ints, offsets_of
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.trials import has_rankers
from recsys_pipeline.study.section import as_list
from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.named import model_grids
from recsys_pipeline.verdict.tradeoffs import offline_table


class MetricFacts(BaseModel):
    tests: list[str]
    variants: list[str] = []  # in the order in which `_hits` numbers them
    set_aside: dict[str, str] = {}  # the variants that may have seen the test, each with the cause and the cure


DIAGNOSED = {"two_stage", "semantic_id"}


def _has_diagnosed_family(study: Study) -> bool:
    with suppress(UserError):  # the stage `variants` reports a mistaken sweep, with the study's name
        return any(DIAGNOSED & set(map(str, as_list(grid.get("family")))) for grid in model_grids(study))
    return False


metrics = Asset("metrics", "fold", MetricFacts)
ranker_metrics = Asset("ranker_metrics", "fold", MetricFacts, applies=has_rankers)
calibration = Asset("calibration", "fold", NoFacts, applies=has_rankers)
mixing = Asset("mixing", "fold", NoFacts, applies=lambda study: has_rankers(study) and study.impressions.mix_random)
diagnostics = Asset("diagnostics", "fold", NoFacts, applies=_has_diagnosed_family)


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


def set_aside(context: Context, folds: Sequence[str] = ()) -> dict[str, str]:
    """On any validation fold, or on one of these."""
    scored = [context.find(metrics, key) for key in {*context.folds_with(metrics, "validation"), *folds}]
    by_fold = sorted((stored.key, stored.facts.set_aside) for stored in scored if stored)
    return {variant: reason for _, reasons in reversed(by_fold) for variant, reason in reasons.items()}


def offline_values(context: Context, test: str | None, also: Collection[str] = ()) -> pd.DataFrame:
    """`offline_table`, over the validation folds and without the variants that are set aside.

    Of the user's own metrics it has those that may rank variants, and those in `also`. So a metric that is only
    there to be looked at moves neither the forecast nor the alignment.
    """
    if not (keys := context.folds_with(metrics, "validation")):
        raise UserError("no validation fold has metrics yet. Materialize one first.")
    table = offline_table(pa.concat_tables([context.read(metrics, key).table("metrics") for key in keys]), test)
    if own := set((study := context.study).evaluation.own_metrics):
        asked = {study.evaluation.stated_objective.metric, *(study.online.metrics if study.online else ()), *also}
        table = table[~table.metric.isin(own - asked)]
    return table[~table.variant.isin(set_aside(context))].reset_index(drop=True)
