"""The decision in sentences that a product manager can read. Each comes with its topic."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from recsys_pipeline.verdict.decision import Decision, Lift, Reason
from recsys_pipeline.verdict.experiments import visitors_needed
from recsys_pipeline.verdict.guardrails import beyond
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.plan import Arm

OPENING = ("choice", "lift", "holdout", "next")  # the topics with which the report opens
EXAMPLE_RATE = 0.02
MOST_NAMED = 3
LEAST_GAIN = 0.0005  # anything less would read as 0.0%

CHOICES: dict[Reason, str] = {
    "ahead": "A/B test {candidates} against {baseline}.",
    "test again": "Test again: A/B test {candidates} against {baseline}, since no arm has clearly beaten it yet.",
    "evidence disagrees": "Inconclusive: {challenger} leads by the objective, but the forecast backs only {baseline}.",
    "no baseline": "A/B test {candidates}.",
    "behind": "Keep {baseline}: every other variant is clearly behind it.",
    "no gain": "Keep {baseline}: nothing is clearly ahead of it, and a gain of {gain} would have shown.",
    "guardrails": "Keep {baseline}: nothing that stays within the guardrails is clearly ahead of it.",
    "lost online": "Keep {baseline}, and stop testing: by the online results, no variant is likely to gain {gain}.",
    "too little data": "Inconclusive: there is too little data to tell whether anything beats {baseline}.",
    "contradicted": "Inconclusive: the validation folds and the holdout disagree about {challenger}.",
    "tied": "Inconclusive: every variant has the same value.",
    "like random": "Inconclusive: there is no sign that any variant beats a random list.",
    "alone": "Inconclusive: {leader} is the only variant, so there is nothing to compare.",
    "won online": "Ship {leader}: it has beaten {baseline} online by more than chance explains.",
}
CURES_IN_STUDY = {
    "more_data": "Raise split.folds or split.window_weeks, or use a longer log.",
    "naming": "under [[models]], and name it in verdict.baseline",
}
CURES_WITHOUT_STUDY = {"more_data": "Test on more users, or over a longer period.", "naming": "and name it as baseline"}
NEXT_STEPS: dict[Reason, str] = {
    "contradicted": "Behaviour may have shifted between the weeks. {more_data}",
    "too little data": "More users with targets are needed. {more_data}",
    "evidence disagrees": "Impressions or another test contradict the objective. Consider ranking by those.",
    "won online": "Keep a small share of visitors on {baseline} after the launch, to see that the gain lasts.",
    "test again": "Add the new results to the same file, as another `experiment`.",
    "lost online": "A new kind of model is likelier to help than another test of these.",
    "tied": "Check that the lists differ and that they can hold the targets. A larger k may tell them apart.",
    "like random": "Check that ids are spelled alike in all files, and that lists can hold the targets. {more_data}",
    "alone": "Add the variant in production, or another candidate.",
}
SOURCES = {
    "holdout": "on the holdout, which had no part in choosing it",
    "corrected": "after allowing for its being picked as the best of {others:,}",
    "validation": "on the validation data",
    "online": "in the A/B results",
    "forecast": "by the forecast",
}
HOLDOUT = {
    "none": "There is no holdout, so nothing checks this on fresh data.",
    "missing": "The holdout has no results for this comparison, so it checks nothing.",
    "sealed": "The holdout is sealed. Check the table `power`, and then open it with `recsys freeze`.",
    "confirmed": "The holdout confirms it: {challenger} beats {baseline} there too.",
    "contradicted": "The holdout contradicts the validation folds: {finding}.",
    "not contradicted": "The holdout does not contradict this: {finding}.",
}
HOLDOUT_FINDINGS = {
    "ahead": "{challenger} is clearly ahead of {baseline} there",
    "behind": "{challenger} is clearly behind {baseline} there",
    "none": "no difference between {challenger} and {baseline} was detected there",
}


def listing(names: Sequence[str], most: int | None = None) -> str:
    """
    >>> listing(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    names = [*names[:most], f"{len(names) - most:,} more"] if most and names[most:] else names
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def lift_text(lift: float | None, low: float | None, high: float | None) -> str:
    """
    >>> lift_text(0.12, 0.05, 0.2)
    '+12.0% (95% interval +5.0% to +20.0%)'
    >>> lift_text(None, None, None)  # the baseline scores 0
    'up from 0'
    """
    size = "up from 0" if pd.isna(lift) else f"{lift:+.1%}"
    if pd.isna(low):
        return size
    return f"{size} (95% interval {low:+.1%} " + ("or more)" if pd.isna(high) else f"to {high:+.1%})")


def decision_sentences(
    decision: Decision, facts: LeaderboardFacts, shortlist: Sequence[str] = (), in_study: bool = True
) -> Iterator[tuple[str, str]]:
    """What to do, the lift, and what the holdout says. Where the data cannot tell, also what would."""
    candidates = [name for name in shortlist if name != decision.baseline] or [decision.leader]
    words = dict(decision) | {"candidates": listing(candidates), "gain": percent(decision.min_lift)}
    words |= CURES_IN_STUDY if in_study else CURES_WITHOUT_STUDY
    yield "choice", CHOICES[decision.reason].format(**words)
    is_offline = decision.reason not in ("won online", "lost online", "test again")
    if decision.quoted and decision.reason not in ("tied", "like random"):
        yield "lift", _lift_sentence(decision, decision.quoted, facts.measure)
    if is_offline and decision.reason != "alone" and (decision.challenger or not decision.baseline):
        yield "holdout", _holdout_sentence(decision, facts)
    if decision.reason == "too little data" and decision.users_needed:
        users = (
            f"about {float(f'{decision.users_needed:.2g}'):,.0f} users with targets, and there are {decision.users:,}"
        )
        yield "next", f"To detect a gain of {words['gain']} takes {users}. {words['more_data']}"
    elif decision.reason in NEXT_STEPS:
        yield "next", NEXT_STEPS[decision.reason].format(**words)
    cure = f"To compare with what is in production, add that {words['naming']}."
    if not decision.baseline:
        yield "baseline", f"There is no baseline, so there are no lifts. {cure}"
    elif not decision.is_named:
        yield "baseline", f"The baseline is {decision.baseline} by default. {cure}"


def _lift_sentence(decision: Decision, quoted: Lift, measure: str) -> str:
    challenger, baseline = decision.challenger, decision.baseline
    source = SOURCES[quoted.source].format(others=decision.others)
    if quoted.lift is None:
        return f"{challenger} has no relative lift, because {baseline} scores 0 {source}."
    lift = f"{lift_text(quoted.lift, quoted.low, quoted.high)} {source}"
    if quoted.source == "online":
        return f"Its lift is {lift}."
    if quoted.source == "forecast":
        return f"The most promising variant is {challenger}. Its online lift over {baseline} is {lift}."
    if decision.reason == "ahead":
        return f"{challenger} is ahead of {baseline} by more than chance explains ({measure}). Its lift is {lift}."
    return f"The best other variant is {challenger} ({measure}). Its lift over {baseline} is {lift}."


def _holdout_sentence(decision: Decision, facts: LeaderboardFacts) -> str:
    outcome = decision.holdout or (facts.holdout if facts.holdout in ("none", "sealed") else "missing")
    finding = HOLDOUT_FINDINGS[decision.holdout_finding].format(**dict(decision))
    if not decision.baseline:
        finding = f"{facts.holdout_leader if outcome == 'contradicted' else 'no variant'} is clearly ahead of "
        finding += f"{decision.leader} there"
    if decision.decision == "inconclusive" and outcome == "not contradicted":
        return f"The holdout alone decides nothing, and {finding}."
    return HOLDOUT[outcome].format(finding=finding, challenger=decision.challenger, baseline=decision.baseline)


def visitors_sentence(rate: float | None, lift: float, arms: int) -> str:
    needed = float(f"{visitors_needed(rate or EXAMPLE_RATE, lift, arms):.3g}")
    example = "" if rate else " Give your own rate in verdict.conversion_rate."
    return (
        f"To detect a lift of {percent(lift)} on a conversion rate of {percent(rate or EXAMPLE_RATE)}, each of "
        f"{arms} arms needs about {needed:,.0f} visitors.{example}"
    )


def plan_sentences(shortlist: pd.DataFrame, decision: Decision) -> Iterator[str]:
    """Why each arm is there. `shortlist` is that table."""
    if decision.reason in ("tied", "like random", "alone", "lost online") or (shortlist.role == "baseline").all():
        return
    if decision.decision != "test":
        start = "To look for more after that" if decision.decision == "ship" else "If you test all the same"
        yield f"{start}, test {listing(list(shortlist.variant))}."
    yield from shortlist.reason
    if decision.reason == "ahead" and decision.challenger not in set(shortlist.variant):
        yield f"{decision.challenger} leads by the objective, but the forecast expects more from these."


def arm_reason(arm: Arm, chance_best: float, tested: bool, overlap: float) -> str:
    if arm.role == "baseline":
        return f"{arm.variant} is the baseline, against which the other arms are read."
    if arm.role == "favourite":
        again = " Testing it again ties the new results to the old." if tested else ""
        return (
            f"{arm.variant} has the best forecast of the candidates, and a {chance_best:.0%} chance to be best.{again}"
        )
    adds = f"and adds {arm.gain:.1%} to the expected best result"
    if arm.gain < LEAST_GAIN:
        adds = "but adds almost nothing to the expected best result, so its visitors may be better spent on those"
    return (
        f"{arm.variant} is the likeliest to do better than the arms before it, {adds}. "
        f"It shares at most {overlap:.0%} of its lists with any of them."
    )


def forecast_sentence(sources: Sequence[str], is_online: bool) -> str:
    scale = "It is in the online metric's units." if is_online else "Until there are online results, it is relative."
    return f"The forecast rests on {listing(sources)}. {scale}"


def segment_sentences(lifts: pd.DataFrame, variant: str) -> Iterator[str]:
    """Where one variant clearly gains or loses, by the table `lifts`."""
    rows = lifts[(lifts.variant == variant) & (lifts.segment != "all")]
    if len(rows) and (rows.finding == "none").all():
        yield f"In none of {len(rows)} segments does {variant} clearly differ from {rows.baseline.iloc[0]}."
    for finding, found in rows[rows.finding != "none"].groupby("finding"):
        found = found.sort_values("lift", ascending=finding == "behind")
        places = [f"{row.segment} = {row.level} ({lift_text(row.lift, None, None)})" for row in found.itertuples()]
        side = "ahead of" if finding == "ahead" else "behind"
        yield f"{variant} is clearly {side} {found.baseline.iloc[0]} for {listing(places, 2 * MOST_NAMED)}."


def guardrail_sentences(lifts: pd.DataFrame, limits: Mapping[str, float], challenger: str | None) -> Iterator[str]:
    overall = lifts[(lifts.segment == "all") & (lifts.variant != lifts.baseline)]
    for metric, limit in limits.items():
        rows, name = overall[overall.metric == metric], f"the guardrail on {metric} ({limit:+.0%})"
        if len(broken := rows[beyond(metric, limit, rows.lift)]):
            first = broken.iloc[0]
            best = f"{first.variant}, at {lift_text(first.lift, first.low, first.high)}"
            yield f"{len(broken):,} of {len(rows):,} variants are ruled out by {name}. The best of them is {best}."
        if len(kept := rows[(rows.variant == challenger) & rows.lift.notna()]):
            row = kept.iloc[0]
            may_break = beyond(metric, limit, pd.Series([row.low, row.high])).any()
            doubt = " The interval reaches beyond the limit, so watch it in the test." if may_break else ""
            yield f"{challenger} stays within {name}, at {lift_text(row.lift, row.low, row.high)}.{doubt}"
        if len(rows) and rows.lift.isna().all():
            yield f"The baseline scores 0, so {name} has no effect."


def readout_sentences(readout: pd.DataFrame, baseline: str | None) -> Iterator[str]:
    """Who won each experiment."""
    for experiment, rows in readout.groupby("experiment", sort=False):
        row, where = rows.iloc[0], "the A/B test" if experiment == "all" else f"experiment {experiment}"
        lift = f"has a lift of {lift_text(row.lift, row.low, row.high)} over {row.control}"
        if pd.isna(row.lift):
            lift = f"has no relative lift over {row.control}, which scores 0"
        if pd.isna(row.low):
            yield f"In {where}, {row.variant} {lift}. Only `users` and `conversions` can show if that is chance."
        elif row.finding == "ahead":
            yield f"{row.variant} won {where}: it {lift}."
        elif row.finding == "behind":
            yield f"{row.control} won {where}: the best other arm, {row.variant}, {lift}."
        else:
            yield f"No arm clearly won {where}: {row.variant} {lift}."
    if baseline not in set(readout.control):
        yield "No experiment has the baseline as an arm, so none can say what to ship. Name it in verdict.baseline."
