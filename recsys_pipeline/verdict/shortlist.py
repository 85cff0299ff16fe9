"""The next test: its arms, each with its reason, and its size. The headline, the report and the export show it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats
from recsys_pipeline.experiments.readout import Readout
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.decision import UNDER_WAY, Decision
from recsys_pipeline.verdict.forecast import Forecast
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.plan import Arm, plan
from recsys_pipeline.verdict.traffic import Sizing, Traffic, WeeklyUsers, hoped_lift, size_test, traffic_of
from recsys_pipeline.verdict.wording.next_test import ArmFacts, arm_reason

USUAL_ARMS = 3  # where both the full and the debiased test have a winner of their own, there is room for one more
FIGURES = ["rank", "value", "low", "high", "distinguishable"]
ADDED = ["variant", "overlap", "forecast", "chance_best", "role", "reason"]


class Prospects(NamedTuple):
    """What a study knows about its next test before choosing the arms."""

    forecast: Forecast | None = None  # rankers have none
    overlaps: Floats | None = None  # of the lists of the forecast's variants
    without_case: Collection[str] = ()  # never to be shown to customers
    only_split: Collection[str] = ()  # they cannot be interleaved
    weekly_users: WeeklyUsers | None = None
    first_monday: date | None = None  # after the log's end


class NextTest(NamedTuple):
    shortlist: pd.DataFrame
    sizing: Sizing
    traffic: Traffic


def next_test(
    board: pd.DataFrame,
    facts: LeaderboardFacts,
    decision: Decision,
    settings: Verdict,
    known: Prospects,
    readout: Readout | None,
) -> NextTest:
    traffic = traffic_of(settings, known.weekly_users, readout.conversion_rate if readout else None)
    if readout and decision.reason in UNDER_WAY:
        going = next(one for one in readout.experiments if one.name == decision.experiment)
        arms = [Arm(name, "baseline" if name == going.control else "under way") for name in going.split or ()]
        return NextTest(_table(board, arms, decision, known, {}), Sizing(len(arms)), traffic)
    if not known.forecast:
        return NextTest(*_without_forecast(board, decision, settings.arms or USUAL_ARMS), traffic)
    forecast, baseline = known.forecast, decision.baseline
    # Once there are online results, they settle what the two offline tests dispute.
    rivals = {} if forecast.tested.any() else facts.rivals
    favourite = decision.challenger if decision.reason in ("preferred", "changed", "test again") else None
    arms = plan(
        forecast, settings.arms or USUAL_ARMS + 1, baseline, {*decision.blocked, *known.without_case}, rivals, favourite
    )
    if not settings.arms and arms[-1:] and arms[-1].role == "explorer":
        arms = arms[:USUAL_ARMS]
    if decision.reason == "preferred":
        arms = arms[:2]
    if len(arms) < 2:
        return NextTest(_table(board, arms, decision, known, rivals), Sizing(len(arms)), traffic)
    lift = forecast.lift(arms[1].variant, baseline)[0] if baseline else np.nan
    may_interleave = (
        baseline is not None
        and not any(arm.variant in known.only_split for arm in arms)
        and not (readout and any(one.is_interleaved for one in readout.experiments[-1:]))  # it never ships alone
        and decision.reason != "changed"
    )
    hoped = hoped_lift(lift, readout is not None and readout.has_lifts, settings.min_lift)
    sizing = size_test(traffic, settings.weeks, len(arms), hoped, may_interleave)
    return NextTest(_table(board, arms[: sizing.arms], decision, known, rivals), sizing, traffic)


def _without_forecast(board: pd.DataFrame, decision: Decision, most: int) -> tuple[pd.DataFrame, Sizing]:
    """The best that are not clearly behind."""
    rows, control = board.set_index("variant")[FIGURES], [decision.baseline] if decision.baseline else []
    names = [*control, *rows.index.drop([*control, *decision.behind])][:most]
    reasons = [f"{name} is number {rows['rank'][name]} by the objective." for name in names]
    roles = ["baseline" if name == decision.baseline else "favourite" for name in names]
    return rows.loc[names].reset_index().assign(overlap=np.nan, role=roles, reason=reasons), Sizing(len(names))


def _table(
    board: pd.DataFrame, arms: Sequence[Arm], decision: Decision, known: Prospects, rivals: Mapping[str, str]
) -> pd.DataFrame:
    added, places = [], list[int]()
    forecast = known.forecast.table().set_index("variant") if known.forecast else pd.DataFrame()
    for arm in arms:
        if not known.forecast or known.overlaps is None or arm.variant not in forecast.index:
            added.append((arm.variant, np.nan, np.nan, np.nan, arm.role, arm_reason(arm, ArmFacts())))
            continue
        place, row = known.forecast.names.index(arm.variant), forecast.loc[arm.variant]
        overlap = known.overlaps[place][places].max() if places else np.nan
        chance = known.forecast.chance_to_beat(decision.baseline)[place] if decision.baseline else np.nan
        facts = ArmFacts(chance, bool(row.tested), overlap, rivals.get(arm.variant), decision.reason == "preferred")
        added.append((arm.variant, overlap, row.value, row.chance_best, arm.role, arm_reason(arm, facts)))
        places.append(place)
    chosen = pd.DataFrame(added, columns=ADDED).astype({"variant": board.variant.dtype})
    return chosen.merge(board[["variant", *FIGURES]], how="left")[["variant", *FIGURES, *ADDED[1:]]]
