"""The statistics behind the decision, in plain sentences."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from textwrap import shorten
from typing import Any

import pandas as pd

from recsys_pipeline.privacy import without_cells
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.alignment import AlignmentSummary, Configuration, StudyAlignment
from recsys_pipeline.verdict.bootstrap import ROUNDING
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.wording.phrases import listing

LONGEST_REASON = 160


def verdict_table(sentences: Iterable[tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(sentences, columns=["topic", "sentence"]).rename_axis("place").reset_index()


def board_sentences(board: pd.DataFrame, facts: LeaderboardFacts) -> Iterator[tuple[str, str]]:
    """(topic, sentence)."""
    leader, others = board.iloc[0], board.iloc[1:]
    if facts.missing_folds:
        share = f"{facts.folds} of {facts.folds + len(facts.missing_folds)} validation folds"
        yield "missing folds", f"This rests on only {share}: there are no results for {listing(facts.missing_folds)}."
    is_tied = len(others) and leader.value - others.value.min() <= ROUNDING
    start = "All variants tie" if is_tied else f"{leader.variant} leads"
    yield (
        "objective",
        f"{start} by {facts.measure}, with {leader.value:.4g} (95% interval {leader.low:.4g} to "
        f"{leader.high:.4g}) over {leader.known_queries:,} known queries; {leader.unknown_queries:,} are unknown.",
    )
    if is_tied:
        return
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
    if not facts.objective.is_plain:
        same = facts.full_leader == leader.variant
        winner = "the same winner" if same else f"another winner: {facts.full_leader}"
        yield "full test", f"The full test, without debiasing, picks {winner}."
    if facts.debiased_leader:
        winner = "the same winner" if facts.debiased_leader == leader.variant else facts.debiased_leader
        yield "debiased test", f"The test debiased at {facts.objective.debiased.iqr_coef:g} picks {winner}."


def set_aside_sentence(names: list[str]) -> str:
    return f"This verdict leaves out {listing(names, 3)}, which may have seen the test. The warnings say what to add."


def failed_sentence(start: str, reasons: Mapping[str, str]) -> str:
    """It is mailed with the report, and must fit on one line.

    >>> failed_sentence("This verdict leaves out", {"mine": "ValueError: no rows.\\nAt all."})
    'This verdict leaves out mine, which failed: ValueError: no rows. At all.'
    """
    start = f"{start} {listing(list(reasons), 3)}, which failed"
    if len(distinct := set(reasons.values())) > 1:
        return f"{start}. The table `trials` says why."
    reason = shorten(without_cells(distinct.pop()), LONGEST_REASON, placeholder=" …")
    return f"{start}: {reason.rstrip('.')}."


def rankers_sentence(board: pd.DataFrame) -> str:
    leader, close = board.iloc[0], (~board.distinguishable.iloc[1:]).sum()
    return (
        f"Among the rankers, {leader.variant} leads by uauc, with {leader.value:.4g}. "
        f"No difference from it was detected for {close:,} of the {len(board) - 1:,} others."
    )


def evidence_sentence(alignment: StudyAlignment | None, objective: Objective, in_use: bool) -> str:
    """Whether the objective was ever checked."""
    if objective.view == "direct":
        return "The objective rests on a reward model. Its intervals do not hold that model's bias, so compare dr."
    if objective.is_of_impressions:
        return "The objective rests on propensities. The table `impression_support` says how far they carry."
    if not alignment:
        return (
            "The objective has never been checked against evidence. Debiasing is another objective, not a truer one: "
            "add A/B results or a random test under [online]."
        )
    best = alignment.objective.model_copy(update={"test": None})
    counted = "variants" if alignment.experiments == 1 else f"arms in {alignment.experiments} experiments"
    text = f"{alignment.source} of {alignment.variants} {counted} agree best with {best}"
    text += f" (Spearman {alignment.spearman:.2f}, p = {alignment.p_value:.2g}), "
    text += "which luck does not explain." if alignment.verdict == "supported" else "but that could be luck."
    if in_use or (best.metric, best.k, best.iqr_coef) == (objective.metric, objective.k, objective.iqr_coef):
        return f"{text} That is the objective in use."
    stated = "has none" if alignment.own_spearman is None else f"has {alignment.own_spearman:.2f}"
    return f'{text} The objective in use {stated}; objective = "aligned" would switch.'


def comparison_sentence(row: Mapping[str, Any]) -> str:
    tau = "" if pd.isna(row["tau"]) else f" with a rank correlation (tau) of {row['tau']:.2f}"
    start = f"The {row['first_test']} and {row['second_test']} tests order the {row['kind']}s{tau}"
    if not row["significant_changes"]:
        return f"{start}. No change in a gap was detected; the smallest detectable is about {row['detectable']:.2g}."
    return f"{start}; {row['significant_changes']} of {row['pairs']} gaps change, and {row['reversals']} reverse."


def winners_sentence(row: Mapping[str, Any]) -> str | None:
    """None where both tests pick one winner."""
    for test in ("first", "second"):
        if row[f"{test}_winner"] is None:
            return f"The {row[f'{test}_test']} test picks no winner, since all its values tie."
    if row["first_winner"] == row["second_winner"]:
        return None
    picks = "The {first_test} test picks {first_winner}, and the {second_test} test {second_winner}".format(**row)
    if row["winners_differ"]:
        return f"{picks}. On the {row['second_test']} test that is more than noise."
    return f"{picks}, but that is within the {row['second_test']} test's noise."


def plain_winners_sentence(row: Mapping[str, Any]) -> str:
    return f"That is by plain {row['measure']}, without debiasing, so it may name another winner than the objective."


def repeats_sentence(removed: int, kept: int, outside: Mapping[str, tuple[int, int]]) -> str:
    """`outside` has, for each variant of outside lists, how many of its items were removed and how many it gave."""
    parts = [f"{removed:,} of {removed + kept:,} targets ({removed / max(removed + kept, 1):.0%})"]
    parts += [f"{lost:,} of the {given:,} items that {name} lists" for name, (lost, given) in outside.items() if lost]
    return f"Items that a user has had before do not count, which removed {listing(parts, 4)}."


def noise_sentence(pairs: Sequence[Sequence[str]]) -> str:
    example = " and ".join(pairs[0])
    if len(pairs) == 1:
        return f"Online, {example} differ within noise."
    return f"Online, {len(pairs)} pairs of arms differ within noise, such as {example}."


def alignment_sentences(found: AlignmentSummary) -> Iterator[str]:
    def name(configuration: Configuration) -> str:
        view = "full test" if configuration.iqr_coef is None else f"debiased at {configuration.iqr_coef:g}"
        return configuration.metric + (f"@{configuration.k}" if configuration.k else "") + f", {view}"

    yield f"Choice: {name(found)} (Spearman {found.spearman:.4g}, Pearson {found.pearson:.4g})."
    if tied := found.tied:
        yield f"Tied with it: {'; '.join(map(name, tied[:5]))}" + (f"; and {len(tied) - 5} more." if tied[5:] else ".")
    counted = "variants" if found.experiments == 1 else f"arms of {found.experiments} experiments"
    yield (
        f"Verdict: {found.verdict}. {found.best_configurations} of {found.configurations} configurations "
        f"order the {found.variants} {counted} this well, and luck alone finds one with p = {found.p_value:.3g}."
    )
    if found.change is not None and found.iqr_coef is not None:
        means = f"{found.mean_spearman_full:.2f} on the full test, and {found.mean_spearman_chosen:.2f}"
        yield f"Over all metrics, the mean Spearman is {means} at this coefficient."
    if found.held_out_agreement is not None:
        share = found.held_out_agreement
        yield f"A variant that was left out lands on the right side of another {share:.0%} of the time."
    if noisy := found.within_noise:
        yield noise_sentence(noisy)
    if left := found.unconverged:
        yield f"Left out, because they score far below the best: {', '.join(left[:5])}" + (
            ", and more." if left[5:] else "."
        )
