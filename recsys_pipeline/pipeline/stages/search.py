"""Searching a study's ranges, on its validation folds alone."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.fold_tests import score_fold
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.online import align_study
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.fold_tasks import list_task
from recsys_pipeline.pipeline.stages.folds import folds, load_fold, with_test
from recsys_pipeline.pipeline.stages.screening import drop_losers
from recsys_pipeline.pipeline.stages.variants import variants
from recsys_pipeline.pipeline.stored_lists import StoredLists
from recsys_pipeline.study.evaluation import Evaluation, Objective
from recsys_pipeline.sweep.search import search_grid
from recsys_pipeline.sweep.variants import Variant, has_ranges, variants_from, variants_table, with_members
from recsys_pipeline.verdict.tradeoffs import offline_table


@stage("study", "models", applies=lambda study: study.search.drop_losers or any(map(has_ranges, study.models)))
def search(context: Context, key: str) -> Output[NoFacts]:
    """The variants that random search or TPE finds in the study's ranges, and those that `drop_losers` drops.

    Both go by the objective on validation folds.
    """
    expanded = with_members(variants_from(context.read(variants).table("variants")), context.study)
    tried = _search_ranges(context, expanded) if any(map(has_ranges, context.study.models)) else []
    known = {variant.id for variant in expanded}
    found = {variant.id: variant for variant, _ in tried if variant.id not in known}
    rows = [
        {"trial": number, "variant": variant.id, "value": value} for number, (variant, value) in enumerate(tried, 1)
    ]
    output = Output[NoFacts]({"search": pa.Table.from_pylist(rows), "variants": variants_table(found.values())})
    if context.study.search.drop_losers:
        recommenders = [variant for variant in (*expanded, *found.values()) if variant.kind == "recommender"]
        output.tables["dropped"], warning = drop_losers(context, with_members(recommenders, context.study))
        output.warnings.append(warning)
    return output


def _search_ranges(context: Context, expanded: Sequence[Variant]) -> list[tuple[Variant, float | None]]:
    study = context.study
    objective = _objective(context, [variant for variant in expanded if variant.kind == "recommender"])
    narrow = study.evaluation.model_copy(update={"k": (objective.k,), "iqr_coefs": (), "objective": objective})

    def values_of(proposed: Sequence[Variant]) -> Mapping[str, float]:
        rows = offline_table(_metrics(context, with_members(proposed, study, expanded), narrow), objective.test)
        rows = rows[(rows.metric == objective.metric) & (rows.iqr_coef.isna() == (objective.iqr_coef is None))]
        return dict(zip(rows.variant, rows.value, strict=True))

    return [trial for grid in filter(has_ranges, study.models) for trial in search_grid(grid, study.search, values_of)]


def load_variants(context: Context, kind: str) -> list[Variant]:
    """Those that the study's grids expand to, and then those that its search has found."""
    found = variants_from(context.read(variants).table("variants"))
    if kind == "recommender" and (searched := context.find(search)):
        found += variants_from(searched.table("variants"))
    return with_members([variant for variant in found if variant.kind == kind], context.study)


def kept_variants(context: Context) -> list[Variant]:
    """The recommenders that `search.drop_losers` has not dropped."""
    known, searched = load_variants(context, "recommender"), context.find(search)
    dropped = set(searched.table("dropped")["variant"].to_pylist()) if searched and searched.rows("dropped") else set()
    return [variant for variant in known if variant.id not in dropped]


def _objective(context: Context, arms: Sequence[Variant]) -> Objective:
    """Alignment cannot wait for the search, so here it rests on the variants of the study's grids."""
    evaluation = context.study.evaluation
    if evaluation.objective != "aligned":
        return with_test(context, evaluation.objective)
    if len(arms) < 2:
        raise UserError('a search against objective = "aligned" needs the A/B arms spelled out in [[models]].')
    scored = _metrics(context, arms, evaluation)
    found = align_study(context, arms, lambda test: offline_table(scored, test))
    assert found
    return found[0].objective


def _metrics(context: Context, proposed: Sequence[Variant], evaluation: Evaluation) -> pa.Table:
    """Trials are the sweep's own, so what the search has fitted is not fitted again."""
    tables = []
    for key in context.folds_with(folds, "validation"):
        fold, trials = load_fold(context, key), context.sweep(list_task(context, key), proposed, "Searching")
        files = {
            trial.variant.id: trial.manifest.tables["recommendations"][0].name for trial in trials if trial.manifest
        }
        tables.append(score_fold(fold, list(files), StoredLists(context, fold, files).read, evaluation)[0])
    return pa.concat_tables(tables)
