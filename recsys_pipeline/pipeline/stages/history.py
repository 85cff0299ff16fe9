"""The objective over time."""

import pandas as pd

from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.markdown import bar_chart
from recsys_pipeline.pipeline.scorer import Scorer
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.folds import folds
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.lifts import lifts
from recsys_pipeline.verdict.history import breaks, fold_history
from recsys_pipeline.verdict.leaderboard import SeedGroups

LEADERS = 3
CHARTED_WEEKS = 26


@stage("study", "verdict", applies=lambda study: study.split.has_windows)
def history(context: Context, key: str) -> Output[NoFacts]:
    """The objective of the baseline and the leaders on every fold in the store, earlier and backfilled ones too."""
    ranked = context.read(leaderboard)
    facts, board = ranked.facts, ranked.table("leaderboard")["variant"].to_pylist()
    baseline = context.read(lifts).facts.baseline
    followed, scorer, test = {*board[:LEADERS], baseline}, Scorer(context, facts.kind), facts.objective.test or "logged"
    last = context.windows()[-1].fold  # a later fold was cut from events that the study has since left out
    scored = [
        fold
        for fold in context.stored_keys(scorer.scoring.name)
        if fold <= last and test in context.read(scorer.scoring, fold).facts.tests
    ]
    scored = [fold for fold in scored if scorer.can_judge(fold, facts.objective)]
    comparable = [fold for fold in scored if _is_cut_as_now(context, fold)]
    by_fold = []
    for fold in comparable:
        fitted = scorer.variants([fold])
        wanted = {variant.without_seed for variant in fitted if variant.id in followed}
        variants = [variant for variant in fitted if variant.without_seed in wanted]
        if variants and (values := scorer.values(fold, test, variants, facts.objective)).weights.any():
            rows = fold_history(SeedGroups.of(variants), values, baseline, context.study.verdict.seed)
            by_fold.append(rows.assign(fold=fold, role=context.window(fold).role)[["fold", "role", *rows]])
    table = pd.concat(by_fold, ignore_index=True)
    watched = {facts.leader: "the leader"} | ({baseline: "the baseline"} if baseline else {})
    output = Output[NoFacts]({"history": table}, warnings=list(breaks(table, watched)))
    if left_out := len(scored) - len(comparable):
        output.warnings.append(
            f"`history` leaves out {left_out} earlier folds that were cut under another [split] or [relevance]. "
            "Backfill them again, or free them with `recsys clean --history`."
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
