"""Searching a study's ranges and dropping its clear losers, on the validation folds alone."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.fold_tests import score_fold
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.alignment import align_study
from recsys_pipeline.pipeline.results.fitting import list_task
from recsys_pipeline.pipeline.results.folds import folds, load_fold, with_test
from recsys_pipeline.pipeline.results.lists import StoredLists
from recsys_pipeline.pipeline.results.online import online_results
from recsys_pipeline.pipeline.results.own_metrics import (
    load_own_metrics,
    load_test,
    own_metrics,
)
from recsys_pipeline.pipeline.results.variants import search, variants
from recsys_pipeline.study.evaluation import Evaluation, Objective
from recsys_pipeline.sweep.grids import has_ranges
from recsys_pipeline.sweep.outside import outside_parts
from recsys_pipeline.sweep.search import search_grid
from recsys_pipeline.sweep.simple_rules import is_simple_rule
from recsys_pipeline.sweep.variants import Variant, ids_by_name, variants_from, variants_table, with_members
from recsys_pipeline.verdict.leaderboard import Evidence, SeedGroups
from recsys_pipeline.verdict.query_values import QueryValues
from recsys_pipeline.verdict.tradeoffs import offline_table

LEAST_GAP = 0.2  # of the leader's value. With many users a tiny gap is clear too, and the next week may reverse it
NAMED_IN_WARNING = 3


@stage(search, "models", inputs=[folds, variants, own_metrics])
def build_search(context: Context, key: str) -> Output[NoFacts]:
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
        output.tables["dropped"], warning = _drop_losers(context, with_members(recommenders, context.study))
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
    tables, online = [], context.study.online if evaluation.metrics else None
    ranking = [evaluation.stated_objective.metric, *(online.metrics if online else ())]
    for key in context.folds_with(folds, "validation"):
        own_of = partial(load_own_metrics, context, key, only=ranking)
        own_of(context.read(folds, key).facts.tests[0]).require(ranking[0])
        fold, trials = load_fold(context, key), context.sweep(list_task(context, key), proposed, "Searching")
        lists = StoredLists.of_trials(context, fold, trials)
        tables.append(score_fold(fold, lists.variants, lists.read, evaluation, own_of)[0])
    return pa.concat_tables(tables)


def _drop_losers(context: Context, candidates: Sequence[Variant]) -> tuple[pd.DataFrame, str]:
    """The table `dropped`, and what to tell the user."""
    objective = context.study.evaluation.objective
    if objective == "aligned" or objective.is_of_impressions or with_test(context, objective).test != "logged":
        return pd.DataFrame(), "search.drop_losers has no effect, as it needs a fixed objective on the logged test."
    if len(context.windows()) < 2:
        return pd.DataFrame(), "search.drop_losers has no effect, as the study has only one fold."
    key = context.folds_with(folds, "validation")[0]
    losers = _losers(context, key, candidates, objective)
    if losers.empty:
        return losers, f"search.drop_losers dropped nothing, as no variant that may go is clearly far behind on {key}."
    examples = ", ".join(losers.variant[:NAMED_IN_WARNING])
    return losers, (
        f"search.drop_losers dropped {len(losers):,} of {len(candidates):,} variants, which are clearly over "
        f"{LEAST_GAP:.0%} behind the leader on {key}. They are in no result. The table `dropped` lists them, "
        f"first {examples}."
    )


def _losers(context: Context, key: str, candidates: Sequence[Variant], objective: Objective) -> pd.DataFrame:
    """Debiasing is a bet, so a variant must lose both with it and without."""
    trials = context.sweep(list_task(context, key), candidates, f"Screening on {key}")
    lists = StoredLists.of_trials(context, fold := load_fold(context, key), trials)
    # Outside lists are not checked yet, and a leak would put every honest variant far behind.
    if not (fitted := [one for one in candidates if one.id in lists.variants and not outside_parts(one)]):
        return pd.DataFrame()
    test, groups = load_test(context, fold, "logged"), SeedGroups.of(fitted)
    hits = [test.targets.hits(lists.read(variant.id, test.name, test.targets.item_ids)) for variant in fitted]

    def far_behind(measure: Objective) -> pd.DataFrame:
        values = QueryValues(test.user_ids, *test.per_query(hits, measure))
        board = Evidence(groups, {key: values}).board(context.study.verdict.seed)
        board = board.assign(fold=key, leader=board.variant[0], leader_value=board.value[0])
        return board[board.distinguishable & (board.gap_low > LEAST_GAP * board.leader_value)]

    behind, needed = far_behind(objective), _needed(context, candidates)
    seeds = {name: [fitted[row].id for row in rows] for name, rows in zip(groups.names, groups.seeds, strict=True)}
    may_go = {name for name in far_behind(objective.on_full_test).variant if needed.isdisjoint(seeds[name])}
    rows = behind[behind.variant.isin(may_go)].assign(variant=lambda rows: rows.variant.map(seeds)).explode("variant")
    return rows[["fold", "variant", "value", "leader", "leader_value", "p_value"]].reset_index(drop=True)


def _needed(context: Context, candidates: Sequence[Variant]) -> set[str]:
    """The variants that the study names, that have online results, or that may be the default baseline."""
    study, online = context.study, online_results(context, candidates)
    names = [study.verdict.baseline, study.evaluation.intersection]
    names += [arm for experiment in online.experiments for arm in experiment.users] if online else []
    names += [arm for experiment in study.experiments for arm in experiment.arms]
    known = ids_by_name(candidates)
    own = {variant.id for variant in candidates if variant.unnamed_id or is_simple_rule(variant)}
    return own | {known[name] for name in names if name in known}
