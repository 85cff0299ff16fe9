"""The decision: does anything beat the baseline? A pure function of per-query values."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys_pipeline.significance import ALPHA, holm
from recsys_pipeline.verdict.bootstrap import ROUNDING, bootstrap, by_user
from recsys_pipeline.verdict.leaderboard import Evidence
from recsys_pipeline.verdict.lifts import compare_with, corrected_lift
from recsys_pipeline.verdict.query_values import QueryValues

DEFAULT_BASELINE = "popular"

Reason: TypeAlias = Literal[
    "ahead",
    "test again",
    "evidence disagrees",
    "no baseline",
    "behind",
    "no gain",
    "guardrails",
    "lost online",
    "too little data",
    "contradicted",
    "tied",
    "like random",
    "alone",
    "won online",
    "lost on another",
    "needs deviation",
    "changed",
    "invalid",
    "needs split",
    "planned",
    "running",
    "preferred",
]
UNDER_WAY = ("planned", "running")
DECISIONS: dict[Reason, str] = {
    "ahead": "test",
    "test again": "test",
    "no baseline": "test",
    "behind": "keep",
    "no gain": "keep",
    "guardrails": "keep",
    "lost online": "keep",
    "too little data": "inconclusive",
    "contradicted": "inconclusive",
    "evidence disagrees": "inconclusive",
    "tied": "inconclusive",
    "like random": "inconclusive",
    "alone": "inconclusive",
    "won online": "ship",
    "lost on another": "inconclusive",
    "needs deviation": "inconclusive",
    "changed": "test",
    "invalid": "inconclusive",
    "needs split": "inconclusive",
    "planned": "test",
    "running": "test",
    "preferred": "test",
}


class Lift(BaseModel):
    """None where the baseline scores 0."""

    lift: float | None
    low: float | None
    high: float | None
    source: Literal["holdout", "corrected", "validation", "online", "forecast"]
    outcome: str | None = None  # of an online lift

    @classmethod
    def of(cls, row: Mapping[str, float] | pd.Series, source: str, outcome: str | None = None) -> "Lift":
        figures = {name: None if pd.isna(row[name]) else float(row[name]) for name in ("lift", "low", "high")}
        return cls.model_validate(figures | {"source": source, "outcome": outcome})


class Decision(BaseModel):
    reason: Reason
    baseline: str | None
    is_named: bool = True  # whether the user named the baseline
    untried_rules: list[str] = []  # simple ones that might have been a harder default baseline, in words
    leader: str  # the best variant that breaks no guardrail, which may be the baseline
    challenger: str | None = None  # the same, but never the baseline
    quoted: Lift | None = None  # the challenger's, free of the luck that made it the challenger
    others: int  # how many variants were compared with the baseline
    ahead: list[str] = []  # clearly ahead of the baseline, and within the guardrails
    behind: list[str] = []
    blocked: list[str] = []  # by a guardrail
    holdout: Literal["confirmed", "not contradicted", "contradicted"] | None = None
    holdout_finding: Literal["ahead", "behind", "none"] = "none"  # the challenger against the baseline there
    min_lift: float
    users: int
    experiment: str | None = None  # the one in the study that the decision is about
    users_needed: int | None = None  # to detect `min_lift`

    @property
    def decision(self) -> str:
        return DECISIONS[self.reason]

    @property
    def lift(self) -> float | None:
        """The leader's."""
        if self.leader == self.baseline:
            return 0.0
        return self.quoted.lift if self.quoted else None

    def chosen(self, shortlist: Sequence[str]) -> list[str]:
        """The variants to ship or to test."""
        names = {"ship": [self.leader], "test": shortlist or [self.leader]}.get(self.decision, [])
        return [name for name in names if name != self.baseline]

    def summary(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("decision", "baseline", "leader", "lift")}


def beats_random(evidence: Evidence, random: Sequence[QueryValues], seed: int = 0) -> bool:
    """Whether any variant is clearly ahead of a random list, which has one row in each of the evidence's folds."""
    gaps = [
        QueryValues(part.user_ids, evidence.groups.averaging @ part.numerators - floor.numerators, part.weights)
        for part, floor in zip(evidence.folds.values(), random, strict=True)
    ]
    leads = bootstrap(*by_user(gaps), seed=seed)
    return bool(np.any((holm(leads.p_value) <= ALPHA) & (leads.value > 0)))


def decide(
    validation: Evidence,
    baseline: str | None,
    holdout: Evidence | None = None,
    *,
    above_random: bool = True,
    blocked: Collection[str] = (),
    min_lift: float = 0.05,
    seed: int = 0,
) -> Decision:
    """Choose on the validation folds alone. The holdout then tests that one choice, and gives its lift.

    `baseline` names a seed group. `blocked` are the variants that break a guardrail.
    """
    board = validation.board(seed)
    decision = Decision(
        reason="no baseline",
        baseline=baseline,
        leader=board.variant[0],
        others=len(board) - 1,
        blocked=[name for name in board.variant if name in blocked],
        min_lift=min_lift,
        users=validation.estimates(seed).users,
    )
    if len(board) == 1:
        return decision.model_copy(update={"reason": "alone"})
    if baseline:
        _against_baseline(decision, baseline, validation, seed)
    if np.ptp(board.value) <= ROUNDING:
        decision.reason = "tied"
    elif not above_random:
        decision.reason = "like random"
    if holdout and baseline:
        _check_on_holdout(decision, baseline, holdout, seed)
    elif holdout and decision.leader in holdout.groups.names:
        is_behind = holdout.board(seed).set_index("variant").distinguishable[decision.leader]
        decision.holdout = "contradicted" if is_behind else "not contradicted"
    return decision


def _against_baseline(decision: Decision, baseline: str, validation: Evidence, seed: int) -> None:
    rows = compare_with(baseline, validation, seed)
    rows = rows[rows.variant != baseline]
    allowed = rows[~rows.variant.isin(decision.blocked)]
    ahead = allowed[allowed.finding == "ahead"]
    decision.ahead, decision.behind = list(ahead.variant), list(rows.variant[rows.finding == "behind"])
    decision.leader = baseline
    # A gain worth having is ruled out where the interval ends below it, or where it would have been found.
    is_settled = (allowed.high < decision.min_lift) | (allowed.detectable <= decision.min_lift)
    unsettled = allowed[~is_settled & (allowed.finding != "behind")]
    if len(ahead):
        decision.reason = "ahead"
    elif len(unsettled):
        decision.reason = "too little data"
        if np.isfinite(detectable := unsettled.detectable.iloc[0]):
            decision.users_needed = int(decision.users * (detectable / decision.min_lift) ** 2)
    elif len(decision.behind) == len(rows):
        decision.reason = "behind"
    else:
        is_held_back = not len(allowed) or (rows.finding == "ahead").any()
        decision.reason = "guardrails" if is_held_back else "no gain"
    if not len(allowed):
        return
    best = (ahead if len(ahead) else allowed).iloc[0]
    decision.challenger, decision.quoted = best.variant, Lift.of(best, "validation")
    if best.value > best.baseline_value + ROUNDING:
        decision.leader = best.variant
    names, values = validation.groups.names, validation.estimates(seed).combine(validation.groups.averaging)
    rivals = [names.index(name) for name in allowed.variant[allowed.index > best.name]]
    if found := corrected_lift(values[[names.index(best.variant)]], values[rivals], values[[names.index(baseline)]]):
        decision.quoted = Lift(lift=found[0], low=found[1], high=found[2], source="corrected")


def _check_on_holdout(decision: Decision, baseline: str, holdout: Evidence, seed: int) -> None:
    """It confirms only the claim that it tests: that the challenger beats the baseline."""
    if not decision.challenger or not {baseline, decision.challenger} <= set(holdout.groups.names):
        return
    rows = compare_with(baseline, holdout.only([baseline, decision.challenger]), seed)
    row = rows.set_index("variant").loc[decision.challenger]
    decision.quoted, decision.holdout_finding = Lift.of(row, "holdout"), row.finding
    decision.holdout = "not contradicted"
    if (decision.decision, row.finding) == ("test", "ahead"):
        decision.holdout = "confirmed"
    elif (decision.decision, row.finding) in [("test", "behind"), ("keep", "ahead")]:
        decision.holdout = decision.reason = "contradicted"
