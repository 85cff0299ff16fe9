"""The verdict in a few lines that need no metric: the first screen of the report, and all that a run prints."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from pydantic import BaseModel

from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.verdict.decision import DEFAULT_BASELINE, Decision, Lift
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.wording.phrases import lift_text, outcome_name
from recsys_pipeline.verdict.wording.task import Task

MOST_CAVEATS = 2
COSTLY = -0.02  # an offline fall in revenue that is worth saying, even if it may be chance
WHERE = {
    "holdout": "On past data that had no part in choosing it",
    "corrected": "On past data, with the luck of its selection taken out",
    "validation": "On past data",
}


class Brief(BaseModel):
    action: str
    task: str
    gain: str = ""
    certainty: str = ""
    caveats: list[str] = []
    step: str = ""

    def lines(self) -> list[tuple[str, str]]:
        """What stands between the action and the step, each line with its heading."""
        lines = [("Task", self.task), ("Gain", self.gain), ("How sure", self.certainty)]
        lines += [("Caveat", caveat) for caveat in self.caveats]
        return [(heading, text) for heading, text in lines if text]


class _Said(NamedTuple):
    rows: pd.DataFrame  # the table `verdict`

    def on(self, *topics: str) -> list[str]:
        return list(self.rows.sentence[self.rows.topic.isin(topics)])


def brief_of(
    decision: Decision,
    facts: LeaderboardFacts,
    task: Task,
    verdict: pd.DataFrame,
    lifts: pd.DataFrame | None,
    shortlist: Sequence[str] = (),
) -> Brief:
    """`verdict` and `lifts` are those tables."""
    losses = [] if lifts is None else list(_offline_losses(lifts, decision.chosen(shortlist), facts))
    said, quoted = _Said(verdict), None if decision.reason in ("tied", "like random") else decision.quoted
    is_online = bool(quoted and quoted.source in ("online", "forecast"))
    return Brief(
        action=said.on("choice")[0],
        task=f"Predict {task.predicted}. {_against(decision)}".strip(),
        gain=" ".join([_gain(decision, quoted, facts, task), *said.on("lift")[1:]]) if quoted else "",
        certainty=" ".join([*_certainty(decision, quoted), *([] if is_online else _holdout(decision, said))]),
        caveats=list(_caveats(decision, said, losses, is_online))[:MOST_CAVEATS],
        step=" ".join(_steps(decision, said)),
    )


def _against(decision: Decision) -> str:
    if not decision.baseline or not decision.others:
        return "There is nothing in production to compare with." if decision.others else ""
    others = f"{decision.others:,} other recommenders were" if decision.others > 1 else "One other recommender was"
    role = "stands for what is in production" if decision.is_named else "is the baseline by default"
    what = " (the most popular items)" if decision.baseline == DEFAULT_BASELINE else ""
    return f"{others} compared with {decision.baseline}{what}, which {role}."


def _gain(decision: Decision, quoted: Lift, facts: LeaderboardFacts, task: Task) -> str:
    name, baseline = decision.challenger, decision.baseline
    if quoted.lift is None:
        return f"{baseline} scores 0, so the gain of {name} cannot be put as a share."
    size, is_up = _share(abs(quoted.lift)), quoted.lift >= 0
    more, higher = (f"{size} more", f"{size} higher") if is_up else (f"{size} less", f"{size} lower")
    if quoted.source == "forecast":
        return f"By the forecast, the A/B result of {name} would be {higher} than that of {baseline}."
    if quoted.outcome == "credit":
        return (
            f"In live lists that mixed both, users chose {more} from {name} than from {baseline}, counting the items "
            f"that they went on to {task.verb}."
        )
    if quoted.source == "online":
        outcome = outcome_name(quoted.outcome or "value").replace("conversion", "the share of users who converted")
        return f"In the A/B results, {outcome} was {higher} with {name} than with {baseline}."
    skill = f"getting those items into a list of {facts.objective.k}" if facts.ranks_lists else "ordering those items"
    if facts.objective.metric == "revenue":
        skill += ", each counted at its price"
    elif facts.ranks_lists and facts.objective.metric not in METRICS:
        skill += f", each counted by your metric {facts.objective.metric}"
    elif facts.ranks_lists and (facts.objective.is_hedged or facts.objective.iqr_coef is not None):
        skill += ", with bestsellers counting for less"
    who = name if decision.reason == "ahead" else f"the best of the others, {name},"
    return f"{WHERE[quoted.source]}, {who} scores {higher} than {baseline} at {skill}."


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _certainty(decision: Decision, quoted: Lift | None) -> Iterator[str]:
    if not quoted:
        return
    if quoted.low is None:
        lead = "The lead is more than chance, but its size" if decision.reason in ("ahead", "won online") else "It"
        yield f"{lead} has no interval."
        return
    low = f"{quoted.low:+.1%}"
    span = f"{low} or more" if quoted.high is None else f"between {low} and {quoted.high:+.1%}"
    if quoted.low <= 0 and (quoted.high is None or quoted.high >= 0):
        meaning = "there may be no gain at all"
    elif decision.decision == "inconclusive" or decision.reason == "test again":
        meaning = "that figure alone favours " + str(decision.challenger if quoted.low > 0 else decision.baseline)
    else:
        meaning = f"the {'gain' if quoted.low > 0 else 'loss'} is more than chance"
    yield f"The true difference is likely {span} (95% interval), so {meaning}."
    if decision.reason == "ahead" and quoted.source == "holdout" and quoted.low <= 0:
        yield "On the larger data that chose it, it was clearly ahead, which earns it a test."


def _holdout(decision: Decision, said: _Said) -> list[str]:
    """Where the lift is the holdout's own, the lines before have said it."""
    if decision.holdout == "contradicted":
        return ["The earlier data point the other way."] if decision.baseline else said.on("holdout")
    if decision.quoted and decision.quoted.source == "holdout":
        return []
    return said.on("holdout")


def _caveats(decision: Decision, said: _Said, losses: Sequence[str], is_online: bool) -> Iterator[str]:
    """The gravest first."""
    if left_out := said.on("failed", "set aside"):
        yield " ".join(left_out)  # on one line, so that neither they nor a missing fold can be crowded out
    yield from said.on("missing folds")
    yield from losses[:1]
    yield from (text for text in said.on("winners") if "more than noise" in text)
    if decision.reason == "preferred":
        yield "A preference within mixed lists is no gain in sales or clicks overall. Only a split test can show that."
    elif decision.quoted and not is_online:
        yield "This is a replay of the past, and no promise of clicks or sales. Only a live test can show those."
    if decision.baseline and not decision.is_named:
        yield f"{decision.baseline} may be easier to beat than what you run today, which the study does not name."
    yield from (text for text in said.on("guardrails") if "reaches beyond the limit" in text)


def _offline_losses(lifts: pd.DataFrame, chosen: Sequence[str], facts: LeaderboardFacts) -> Iterator[str]:
    rows = lifts[lifts.variant.isin(chosen) & (lifts.segment == "all")]
    for row in rows[rows.metric.isin(["revenue", facts.objective.metric])].sort_values("lift").itertuples():
        if row.high < 0 or (row.metric == "revenue" and row.lift <= COSTLY):
            what = "the revenue of the items that it got right" if row.metric == "revenue" else "its score"
            doubt = "" if row.high < 0 else " That may be chance."
            watch = " Watch revenue with real users." if row.metric == "revenue" else ""
            size = lift_text(row.lift, row.low, row.high)
            yield f"On past data, {row.variant} did worse than {row.baseline} by {what}: {size}.{doubt}{watch}"


def _steps(decision: Decision, said: _Said) -> Iterator[str]:
    """The latest experiment comes first, even where it moves no decision: customers may still be in it."""
    start = f"Experiment {decision.experiment}, after " if decision.experiment else "Experiment "
    yield from [text for text in said.on("online") if text.startswith(start) and ", after " in text][-1:]
    yield from said.on("next")
