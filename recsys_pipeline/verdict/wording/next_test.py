"""The plan for the next test in sentences: why each arm is there, what the traffic can show, and what to paste."""

import json
import math
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from itertools import count
from typing import NamedTuple

import pandas as pd

from recsys_pipeline.experiments.sizing import INTERLEAVING_GAIN, growth_needed, lift_error
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.decision import UNDER_WAY, Decision
from recsys_pipeline.verdict.plan import Arm
from recsys_pipeline.verdict.traffic import EXAMPLE_RATE, Sizing, Traffic
from recsys_pipeline.verdict.wording.phrases import listing, percent

LEAST_GAIN = 0.005  # to the expected best result, for an arm to be worth its visitors
UNLIKE = 0.5  # lists that share less than this are quite different
WITHOUT_PLAN = ("tied", "like random", "alone", "lost online", "invalid", "needs split", *UNDER_WAY)


class ArmFacts(NamedTuple):
    chance: float = math.nan  # to beat the baseline
    was_tested: bool = False
    overlap: float = math.nan  # the most that its lists share with those of an arm before it
    wins_test: str | None = None  # full or debiased, where those two disagree
    is_preferred: bool = False  # in an interleaved test


def plan_sentences(shortlist: pd.DataFrame, decision: Decision) -> Iterator[str]:
    """Why each arm is there. `shortlist` is that table."""
    if decision.reason in WITHOUT_PLAN or len(shortlist) < 2:
        return
    if decision.decision != "test":
        start = "To look for more after that" if decision.decision == "ship" else "If you test all the same"
        yield f"{start}, test {listing(list(shortlist.variant))}."
    yield from shortlist.reason


def arm_reason(arm: Arm, facts: ArmFacts) -> str:
    if arm.role == "baseline":
        return f"{arm.variant} is the baseline, against which the other arms are read."
    if arm.role == "under way":
        return f"{arm.variant} is an arm of the experiment that is under way."
    chance = "" if math.isnan(facts.chance) else f" The forecast gives it {_odds(facts.chance)} to beat the baseline."
    if arm.role == "rival":
        return f"{arm.variant} wins the {facts.wins_test} test, which the other disputes.{chance}"
    if arm.role == "favourite":
        why = "was preferred in the interleaved test" if facts.is_preferred else "is the most promising candidate"
        again = " Testing it again ties the new results to the old." if facts.was_tested else ""
        return f"{arm.variant} {why}.{chance}{again}"
    kind = (
        "lists quite different items" if facts.overlap < UNLIKE else f"differs in {1 - facts.overlap:.0%} of its items"
    )
    doubt = " It adds little, so its visitors may be better spent on the other arms." if arm.gain < LEAST_GAIN else ""
    return f"{arm.variant} is a long shot: its forecast is lower, but it {kind}.{chance}{doubt}"


def _odds(chance: float) -> str:
    return "a chance of over 95%" if chance > 0.95 else f"a chance of {chance:.0%}"


def traffic_sentences(traffic: Traffic, sizing: Sizing, settings: Verdict) -> Iterator[tuple[str, str]]:
    """What the test can find in its time. Where that is too little, it belongs beside the decision."""
    arms, weeks, gain = sizing.arms, f"{settings.weeks} week{'s' * (settings.weeks > 1)}", percent(settings.min_lift)
    own_rate = "" if traffic.is_rate_known else " Give your own rate in verdict.conversion_rate."
    if not traffic.visitors or math.isnan(sizing.detectable):
        rate = traffic.rate if traffic.source != "converters" else EXAMPLE_RATE
        needed = _about(growth_needed(lift_error(arms, rate, arms), settings.min_lift, arms))
        size = f"To detect a lift of {gain} on a conversion rate of {percent(rate)}, each of {arms} arms needs"
        yield "visitors", f"{size} about {needed} visitors. Give yours in verdict.visitors_per_week.{own_rate}"
        return
    visitors = {
        "stated": f"With {traffic.visitors:,.0f} visitors a week, of whom {percent(traffic.rate)} convert,",
        "log": f"With the log's {_about(traffic.visitors)} users a week, of whom {percent(traffic.rate)} convert,",
        "converters": f"With the log's {_about(traffic.visitors)} users a week who convert,",
    }[traffic.source]
    design = "an interleaved test" if sizing.is_interleaved else "a split test"
    found = f"a lift of about {sizing.detectable:.0%}" if sizing.detectable < 1 else "no lift short of a doubling"
    size = f"{visitors} {design} of {arms} arms can find {found} in {weeks}."
    speed = INTERLEAVING_GAIN if sizing.is_interleaved else 1
    slow = _about(growth_needed(traffic.error(speed, arms), settings.min_lift, arms))
    smaller = f" A lift of {gain} would take about {slow} weeks." if sizing.detectable > settings.min_lift else ""
    own = "" if traffic.source == "stated" else " If a test can have other traffic, give verdict.visitors_per_week."
    if not sizing.can_tell:
        hoped = percent(round(sizing.hoped, 2))
        yield "next", f"No test of {weeks} is likely to tell: there is too little traffic to find a lift of {hoped}."
    yield "visitors", size + smaller + own + own_rate
    if sizing.is_interleaved:
        yield (
            "visitors",
            "Interleaving needs fewer users, since each sees all arms in one list. It shows which arm they prefer, "
            "and it takes a split test to ship that one.",
        )


def experiment_block(arms: Sequence[str], sizing: Sizing, start: date, weeks: int, taken: Collection[str]) -> str:
    """To paste into the study. The control is first, and takes what rounding leaves."""
    name = next(name for number in count(1) if (name := f"test-{number}") not in taken)
    share = math.floor(10_000 / len(arms)) / 10_000
    shares = [round(1 - share * (len(arms) - 1), 4), *[share] * (len(arms) - 1)]
    listed = ", ".join(
        f"{json.dumps(arm, ensure_ascii=False)} = {share}" for arm, share in zip(arms, shares, strict=True)
    )
    design = "interleaved" if sizing.is_interleaved else "split"
    lines = [f'name = "{name}"', f"arms = {{ {listed} }}", f'design = "{design}"', f"start = {start}"]
    return "\n".join(["[[experiments]]", *lines, f"end = {start + timedelta(weeks=weeks)}"])


def forecast_sentence(sources: Sequence[str], is_online: bool) -> str:
    scale = "It is in the online metric's units." if is_online else "Until a split test has results, it is relative."
    return f"The forecast rests on {listing(sources)}. {scale}"


def checks_sentence(checks: pd.DataFrame) -> str:
    """Whether past forecasts held, by the table `forecast_checks`."""
    start = "Each forecast here uses today's offline figures, and only the experiments before its own."
    missed = [
        f"{row.variant} did {'better' if row.result > row.forecast else 'worse'} than foreseen"
        for row in checks[~checks.held].itertuples()
    ]
    held = f"The forecast held for {checks.held.sum()} of {len(checks)} arm{'s' * (len(checks) > 1)}"
    return f"{start} {held}{': ' + listing(missed, 3) if missed else ''}."


def _about(number: float) -> str:
    return f"{float(f'{max(number, 1):.2g}'):,.0f}"
