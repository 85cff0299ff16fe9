"""The decision in sentences that a product manager can read. Each comes with its topic."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from recsys_pipeline.metrics.metric import Metric
from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.verdict.decision import UNDER_WAY, Decision, Lift, Reason
from recsys_pipeline.verdict.guardrails import beyond, breaking
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.wording.phrases import lift_text, listing, outcome_name, percent

MOST_NAMED = 3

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
    "lost on another": "Do not ship {leader} as it is: it has beaten {baseline} on one outcome, and fallen on another.",
    "needs deviation": "Do not ship {leader} yet: it has beaten {baseline} on one outcome, but another fell.",
    "changed": "Test {leader} again: it has beaten {baseline} online, but it has changed since, so it cannot ship.",
    "planned": "Start experiment {experiment}: it will test {candidates}.",
    "running": "Wait: experiment {experiment} has not yet shown whether to ship {candidates}.",
    "preferred": "Confirm {leader} in a split test against {baseline}: users preferred it in experiment {experiment}.",
    "invalid": "Inconclusive: the latest A/B test is invalid, since its arms do not have the planned sizes.",
    "needs split": "Inconclusive: the arms of the latest A/B test are not even, and its planned split is not stated.",
}
ONLINE_REASONS = (
    "won online",
    "lost online",
    "test again",
    "lost on another",
    "needs deviation",
    "changed",
    "preferred",
)
ONLINE_REASONS_WITHOUT_LIFT = ("invalid", "needs split", *UNDER_WAY)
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
    "lost on another": "Decide which outcome matters, and test for longer if the fall may be noise.",
    "needs deviation": "Add that outcome's standard deviation to the results, to see whether its fall is noise.",
    "changed": "Undo the change, or add the new test's results as another `experiment`.",
    "planned": "Write its lists with `recsys export --experiment`, and run again as its days reach the log.",
    "invalid": "Find where users were lost or misassigned, mend that, and run the test again.",
    "needs split": "State the planned shares in online.split. If they were even, users were lost on the way.",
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


def decision_sentences(
    decision: Decision, facts: LeaderboardFacts, shortlist: Sequence[str] = (), in_study: bool = True
) -> Iterator[tuple[str, str]]:
    """What to do, the lift, and what the holdout says. Where the data cannot tell, also what would."""
    candidates = [name for name in shortlist if name != decision.baseline] or [decision.leader]
    words = dict(decision) | {"candidates": listing(candidates), "gain": percent(decision.min_lift)}
    words |= CURES_IN_STUDY if in_study else CURES_WITHOUT_STUDY
    yield "choice", CHOICES[decision.reason].format(**words)
    is_offline = decision.reason not in (*ONLINE_REASONS, *ONLINE_REASONS_WITHOUT_LIFT)
    if decision.quoted and decision.reason not in ("tied", "like random"):
        yield "lift", _lift_sentence(decision, decision.quoted, facts.measure)
    if decision.reason == "ahead" and shortlist and decision.challenger not in shortlist:
        yield "lift", f"{decision.challenger} is no arm, since the forecast expects more of {listing(candidates)}."
    if is_offline and decision.reason != "alone" and (decision.challenger or not decision.baseline):
        yield "holdout", _holdout_sentence(decision, facts)
    if decision.reason == "too little data" and decision.holdout_finding == "ahead":
        yield "next", f"That is a good sign, which the validation folds are too small to share. {words['more_data']}"
    elif decision.reason == "too little data" and decision.users_needed:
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
        why = " It is the best of the study's simple rules." if in_study else ""
        yield "baseline", f"The baseline is {decision.baseline} by default.{why} {cure}"
    if decision.untried_rules:
        untried = f"It may be easy to beat, since the study does not try {listing(decision.untried_rules)}."
        yield "baseline", f'{untried} Add an entry sweep = "rules" under [[models]].'


def _lift_sentence(decision: Decision, quoted: Lift, measure: str) -> str:
    challenger, baseline = decision.challenger, decision.baseline
    source = SOURCES[quoted.source].format(others=decision.others)
    if quoted.lift is None:
        return f"{challenger} has no relative lift, because {baseline} scores 0 {source}."
    lift = f"{lift_text(quoted.lift, quoted.low, quoted.high)} {source}"
    if quoted.outcome:
        start = (
            f"The most promising variant is {challenger}. " if decision.reason in ("test again", "lost online") else ""
        )
        return f"{start}Its lift is {lift}, on {outcome_name(quoted.outcome)}."
    if quoted.source == "forecast":
        return f"The most promising variant is {challenger}. Its online lift over {baseline} is {lift}."
    if decision.reason == "ahead":
        lead = f"On the validation data, {challenger} is ahead of {baseline} by more than chance explains ({measure})."
        return f"{lead} {'Its lift is' if quoted.lift > 0 else 'But its lift is'} {lift}."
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


def guardrail_sentences(
    lifts: pd.DataFrame, limits: Mapping[str, float], challenger: str | None, metrics: Mapping[str, Metric] = METRICS
) -> Iterator[str]:
    overall = lifts[(lifts.segment == "all") & (lifts.variant != lifts.baseline)]
    for metric, limit in limits.items():
        rows, name = overall[overall.metric == metric], f"the guardrail on {metric} ({limit:+.0%})"
        if len(broken := breaking(metrics[metric], limit, rows)):
            first = broken.iloc[0]
            best = f"{first.variant}, at {lift_text(first.lift, first.low, first.high)}"
            yield f"{len(broken):,} of {len(rows):,} variants are ruled out by {name}. The best of them is {best}."
        if len(kept := rows[(rows.variant == challenger) & rows.lift.notna()]):
            row = kept.iloc[0]
            may_break = beyond(metrics[metric], limit, pd.Series([row.low, row.high])).any()
            doubt = " The interval reaches beyond the limit, so watch it in the test." if may_break else ""
            yield f"{challenger} stays within {name}, at {lift_text(row.lift, row.low, row.high)}.{doubt}"
        if len(rows) and rows.lift.isna().all() and not len(broken):
            yield f"The baseline scores 0, so {name} has no effect."
