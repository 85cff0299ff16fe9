"""The findings in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.alignment import AlignmentSummary, Configuration, StudyAlignment
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts


def listing(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def choice_sentences(
    board: pd.DataFrame, shortlist: pd.DataFrame, facts: LeaderboardFacts
) -> Iterator[tuple[str, str]]:
    """(topic, sentence)."""
    leader, others = board.iloc[0], board.iloc[1:]
    yield "choice", f"A/B test {listing(list(shortlist.variant))}."
    if facts.missing_folds:
        share = f"{facts.folds} of {facts.folds + len(facts.missing_folds)} validation folds"
        yield "missing folds", f"This rests on only {share}: there are no results for {listing(facts.missing_folds)}."
    yield (
        "objective",
        f"{leader.variant} leads by {facts.measure}, with {leader.value:.4g} (95% interval {leader.low:.4g} to "
        f"{leader.high:.4g}) over {leader.known_queries:,} known queries; {leader.unknown_queries:,} are unknown.",
    )
    if len(others):
        close = others[~others.distinguishable]
        size = (close if len(close) else others.head(1)).detectable.median()
        found = (
            f"No difference from the leader was detected for {len(close):,} of the {len(others):,} others"
            if len(close)
            else "The leader is ahead of every other variant by more than chance explains"
        )
        yield "certainty", f"{found}. The smallest detectable difference is about {size:.2g}."
    if facts.folds > 1:
        agreement = (
            ""
            if facts.fold_tau is None
            else f" Their orders agree with a rank correlation (tau) of {facts.fold_tau:.2f}."
        )
        yield "folds", f"The leader wins {facts.folds_won} of {facts.folds} validation folds.{agreement}"
    yield "holdout", HOLDOUT[facts.holdout].format(**dict(facts))
    if facts.objective.iqr_coef is not None:
        same = facts.full_leader == leader.variant
        winner = "the same winner" if same else f"another winner: {facts.full_leader}"
        yield "full test", f"The full test, without debiasing, picks {winner}."
    for row in shortlist[shortlist.distinguishable].itertuples():
        yield "challenger", f"{row.variant} is clearly behind offline. It is named to give the test a contrast."


def rankers_sentence(board: pd.DataFrame) -> str:
    leader, close = board.iloc[0], (~board.distinguishable.iloc[1:]).sum()
    return (
        f"Among the rankers, {leader.variant} leads by uauc, with {leader.value:.4g}. "
        f"No difference from it was detected for {close:,} of the {len(board) - 1:,} others."
    )


HOLDOUT = {
    "none": "There is no holdout, so nothing confirms this choice on fresh data.",
    "missing": "The holdout has no results for the leader, so it confirms nothing.",
    "sealed": "The holdout is sealed. Check the table `power`, and then open it with `recsys freeze`.",
    "confirmed": "The holdout confirms it: the leader is number {holdout_rank} there, with none detectably better.",
    "contradicted": "The holdout does not confirm it: {holdout_leader} is detectably better there.",
}


def evidence_sentence(alignment: StudyAlignment | None, objective: Objective, in_use: bool) -> str:
    """Whether the objective was ever checked."""
    if not alignment:
        return (
            "The objective has never been checked against evidence. Debiasing is another objective, not a truer one: "
            "add A/B results or a random test under [online]."
        )
    best = alignment.objective.model_copy(update={"test": None})
    text = f"{alignment.source} of {alignment.variants} variants agree best with {best}"
    text += f" (Spearman {alignment.spearman:.2f}, p = {alignment.p_value:.2g}), "
    text += "which luck does not explain." if alignment.verdict == "supported" else "but that could be luck."
    if in_use or (best.metric, best.k, best.iqr_coef) == (objective.metric, objective.k, objective.iqr_coef):
        return f"{text} That is the objective in use."
    own = "has none" if alignment.own_spearman is None else f"has {alignment.own_spearman:.2f}"
    return f'{text} The objective in use {own}; objective = "aligned" would switch.'


def comparison_sentence(row: Mapping[str, Any]) -> str:
    tau = "" if pd.isna(row["tau"]) else f" with a rank correlation (tau) of {row['tau']:.2f}"
    start = f"The {row['first_test']} and {row['second_test']} tests order the {row['kind']}s{tau}"
    if not row["significant_changes"]:
        return f"{start}. No change in a gap was detected; the smallest detectable is about {row['detectable']:.2g}."
    return f"{start}; {row['significant_changes']} of {row['pairs']} gaps change, and {row['reversals']} reverse."


def alignment_sentences(found: AlignmentSummary) -> Iterator[str]:
    def name(configuration: Configuration) -> str:
        view = "full test" if configuration.iqr_coef is None else f"debiased at {configuration.iqr_coef:g}"
        return configuration.metric + (f"@{configuration.k}" if configuration.k else "") + f", {view}"

    yield f"Choice: {name(found)} (Spearman {found.spearman:.4g}, Pearson {found.pearson:.4g})."
    if tied := found.tied:
        yield f"Tied with it: {'; '.join(map(name, tied[:5]))}" + (f"; and {len(tied) - 5} more." if tied[5:] else ".")
    yield (
        f"Verdict: {found.verdict}. {found.best_configurations} of {found.configurations} configurations "
        f"order the {found.variants} variants this well, and luck alone finds one with p = {found.p_value:.3g}."
    )
    if found.change is not None and found.iqr_coef is not None:
        means = f"{found.mean_spearman_full:.2f} on the full test, and {found.mean_spearman_chosen:.2f}"
        yield f"Over all metrics, the mean Spearman is {means} at this coefficient."
    if found.held_out_agreement is not None:
        share = found.held_out_agreement
        yield f"A variant that was left out lands on the right side of another {share:.0%} of the time."
    if noisy := found.within_noise:
        yield f"{len(noisy)} pairs of arms differ within noise online, such as {' and '.join(noisy[0])}."
    if left := found.unconverged:
        yield f"Left out, because they did not converge: {', '.join(left[:5])}" + (", and more." if left[5:] else ".")
