"""Dropping the variants that clearly lose on the first validation fold, for the stage `search`."""

from collections.abc import Sequence

import pandas as pd

from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.online import online_results
from recsys_pipeline.pipeline.stages.fold_tasks import list_task
from recsys_pipeline.pipeline.stages.folds import folds, load_fold, with_test
from recsys_pipeline.pipeline.stored_lists import StoredLists
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant, ids_by_name
from recsys_pipeline.verdict.decision import DEFAULT_BASELINE
from recsys_pipeline.verdict.leaderboard import Evidence, SeedGroups
from recsys_pipeline.verdict.query_values import QueryValues

LEAST_GAP = 0.2  # of the leader's value. With many users a tiny gap is clear too, and the next week may reverse it
NAMED_IN_WARNING = 3


def drop_losers(context: Context, variants: Sequence[Variant]) -> tuple[pd.DataFrame, str]:
    """The table `dropped`, and what to tell the user."""
    objective = context.study.evaluation.objective
    if objective == "aligned" or objective.is_of_impressions or with_test(context, objective).test != "logged":
        return pd.DataFrame(), "search.drop_losers has no effect, as it needs a fixed objective on the logged test."
    if len(context.windows()) < 2:
        return pd.DataFrame(), "search.drop_losers has no effect, as the study has only one fold."
    key = context.folds_with(folds, "validation")[0]
    losers = _losers(context, key, variants, objective)
    if losers.empty:
        return losers, f"search.drop_losers dropped nothing, as no variant that may go is clearly far behind on {key}."
    examples = ", ".join(losers.variant[:NAMED_IN_WARNING])
    return losers, (
        f"search.drop_losers dropped {len(losers):,} of {len(variants):,} variants, which are clearly over "
        f"{LEAST_GAP:.0%} behind the leader on {key}. They are in no result. The table `dropped` lists them, "
        f"first {examples}."
    )


def _losers(context: Context, key: str, variants: Sequence[Variant], objective: Objective) -> pd.DataFrame:
    """Debiasing is a bet, so a variant must lose both with it and without."""
    trials = context.sweep(list_task(context, key), variants, f"Screening on {key}")
    files = {trial.variant.id: trial.manifest.tables["recommendations"][0].name for trial in trials if trial.manifest}
    if not (fitted := [variant for variant in variants if variant.id in files]):
        return pd.DataFrame()
    test = FoldTest(load_fold(context, key), "logged", context.study.evaluation)
    lists, groups = StoredLists(context, test.fold, files), SeedGroups.of(fitted)
    hits = [test.targets.hits(lists.read(variant.id, test.name, test.targets.item_ids)) for variant in fitted]

    def far_behind(measure: Objective) -> pd.DataFrame:
        values = QueryValues(test.user_ids, *test.per_query(hits, measure))
        board = Evidence(groups, {key: values}).board(context.study.verdict.seed)
        board = board.assign(fold=key, leader=board.variant[0], leader_value=board.value[0])
        return board[board.distinguishable & (board.gap_low > LEAST_GAP * board.leader_value)]

    behind, needed = far_behind(objective), _needed(context, variants)
    seeds = {name: [fitted[row].id for row in rows] for name, rows in zip(groups.names, groups.seeds, strict=True)}
    may_go = {name for name in far_behind(objective.on_full_test).variant if needed.isdisjoint(seeds[name])}
    rows = behind[behind.variant.isin(may_go)].assign(variant=lambda rows: rows.variant.map(seeds)).explode("variant")
    return rows[["fold", "variant", "value", "leader", "leader_value", "p_value"]].reset_index(drop=True)


def _needed(context: Context, variants: Sequence[Variant]) -> set[str]:
    """The variants that the study names, or that have online results."""
    study, (online, _) = context.study, online_results(context, variants)
    names = [DEFAULT_BASELINE, study.verdict.baseline, study.evaluation.intersection]
    names += [] if online is None else list(online.variant)
    known = ids_by_name(variants)
    own = {variant.id for variant in variants if variant.unnamed_id or variant.family == "lists"}
    return own | {known[name] for name in names if name in known}
