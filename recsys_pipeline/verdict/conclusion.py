"""The whole verdict from per-query values alone, for lists that were scored without a study."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.advice import decision_sentences
from recsys_pipeline.verdict.decision import DEFAULT_BASELINE, Decision, beats_random, decide
from recsys_pipeline.verdict.leaderboard import Evidence, LeaderboardFacts, rank_variants
from recsys_pipeline.verdict.lifts import compare_with, lift_table
from recsys_pipeline.verdict.query_values import QueryValues
from recsys_pipeline.verdict.sentences import board_sentences, verdict_table


@dataclass(frozen=True)
class Conclusion:
    facts: LeaderboardFacts
    decision: Decision
    tables: dict[str, pd.DataFrame]  # leaderboard, leaderboard_folds, verdict and, with a baseline, lifts


def conclude(
    objective: Objective,
    evidence: Evidence,
    full: Evidence,
    baseline: str | None = None,
    random: Sequence[QueryValues] | None = None,
    seed: int = 0,
) -> Conclusion:
    """`full` is `evidence` without debiasing. `random` has, for each fold, a random list's row (see `random_hits`)."""
    names, is_named = evidence.groups.names, baseline is not None
    if baseline is not None and baseline not in names:
        raise UserError(f"the baseline '{baseline}' is none of the variants. {suggest(baseline, names)}")
    if baseline is None and DEFAULT_BASELINE in names:
        baseline = DEFAULT_BASELINE
    ranked = rank_variants("recommender", objective, evidence, full, None, seed)
    decision = decide(
        evidence, baseline, above_random=random is None or beats_random(evidence, random, seed), seed=seed
    )
    decision.is_named = is_named
    advice = decision_sentences(decision, ranked.facts, in_study=False)
    sentences = verdict_table([*advice, *board_sentences(ranked.board, ranked.facts)])
    tables = {"leaderboard": ranked.board, "leaderboard_folds": ranked.by_fold, "verdict": sentences}
    if baseline:
        lifts = compare_with(baseline, evidence, seed).assign(metric=objective.metric, k=objective.k)
        tables["lifts"] = lift_table(list(lifts.variant), lifts)
    return Conclusion(ranked.facts, decision, tables)
