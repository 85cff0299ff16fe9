"""The objective over time."""

import pandas as pd

from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.markdown import bar_chart
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import folds
from recsys_pipeline.pipeline.results.leaderboard import history, leaderboard, lifts, load_board
from recsys_pipeline.pipeline.results.own_metrics import is_measured_as_now
from recsys_pipeline.pipeline.results.scorers import leading_scorer
from recsys_pipeline.pipeline.results.verdict import verdict
from recsys_pipeline.verdict.history import breaks, fold_history, is_outdated
from recsys_pipeline.verdict.leaderboard import SeedGroups

LEADERS = 3
CHARTED_WEEKS = 26


@stage(history, "verdict", inputs=[verdict])
def build_history(context: Context, key: str) -> Output[NoFacts]:
    """The objective of the baseline, the leaders and the verdict's choice on every fold in the store, old ones too."""
    facts, board = context.read(leaderboard).facts, list(load_board(context).variant)
    baseline = context.read(lifts).facts.baseline
    decided, scorer, test = context.read(verdict).facts, leading_scorer(context), facts.objective.test or "logged"
    followed = {*board[:LEADERS], baseline, decided.decision and decided.decision.leader, *decided.shortlist}
    last = context.windows()[-1].fold  # a later fold was cut from events that the study has since left out
    scored = [
        fold
        for fold in context.stored_keys(scorer.scoring.name)
        if fold <= last and test in context.read(scorer.scoring, fold).facts.tests
    ]
    scored = [fold for fold in scored if scorer.can_judge(fold, facts.objective)]
    comparable = [fold for fold in scored if _is_cut_as_now(context, fold)]
    measured = [fold for fold in comparable if is_measured_as_now(context, fold, facts.objective.metric)]
    by_fold = []
    for fold in measured:
        fitted = scorer.variants([fold])
        wanted = {variant.without_seed for variant in fitted if variant.id in followed}
        variants = [variant for variant in fitted if variant.without_seed in wanted]
        if variants and (values := scorer.values(fold, test, variants, facts.objective)).weights.any():
            rows = fold_history(SeedGroups.of(variants), values, baseline, context.study.verdict.seed)
            rows["version"] = rows.variant.map(context.read(scorer.fitting, fold).facts.versions).astype("string")
            by_fold.append(rows.assign(fold=fold, role=context.window(fold).role)[["fold", "role", *rows]])
    table = pd.concat(by_fold, ignore_index=True)
    table["outdated"] = is_outdated(table)
    watched = {facts.leader: "the leader"} | ({baseline: "the baseline"} if baseline else {})
    output = Output[NoFacts]({"history": table}, warnings=list(breaks(table, watched)))
    if left_out := len(scored) - len(comparable):
        output.warnings.append(
            f"`history` leaves out {left_out} earlier folds that were cut under another [split] or [relevance]. "
            "Backfill them again, or free them with `recsys clean --history`."
        )
    if left_out := len(comparable) - len(measured):
        output.warnings.append(
            f"`history` leaves out {left_out} earlier folds that {facts.objective.metric} has not measured as it is "
            "now. Backfill them again, or free them with `recsys clean --history`."
        )
    for variant in watched:
        values_by_week = table[table.variant == variant].tail(CHARTED_WEEKS).set_index("fold").value.to_dict()
        output.notes[f"{watched[variant]} by week"] = bar_chart(values_by_week)
    return output


def _is_cut_as_now(context: Context, fold: str) -> bool:
    """No run rebuilds an earlier fold, and under other rules its figures mean something else."""
    now = context.read(folds, context.folds_with(folds)[-1]).facts
    then = context.find(folds, fold)
    return then is not None and then.facts.split == now.split and then.facts.relevance in (None, now.relevance)
