"""Telling running totals from separate periods. Counted as separate, they would count each user many times."""

import math
import re
from collections.abc import Sequence

from recsys_pipeline.experiments.arms import Period, users_of

RESTATED = 0.01  # by which share a total may fall when it is counted again
MOST_STEPS = 0.75  # where this share of all steps rise, even a short run of them is no chance
LONG_RUN = 5  # steps, which separate periods hardly ever rise through together
GROWTH = 1.3  # of an outcome, that shows totals of a fixed group of users


def overtaken(periods: Sequence[Period], names: Sequence[str], stated: bool | None) -> dict[int, int]:
    """For each period that a later total includes, the place of the last such total.

    Files list the newest first or last, or in no order but that of their names, so each order is tried.
    """
    if stated is False or len(periods) < 2:
        return {}
    in_file = list(range(len(periods)))
    by_name = sorted(in_file, key=lambda at: [part.zfill(20) for part in re.split(r"(\d+)", names[at])])
    found = max((_overtaken_in(periods, order, bool(stated)) for order in (in_file, by_name)), key=len)
    # Any two periods that fall would rise backwards, so it takes a third to read a file from its end.
    backwards = _overtaken_in(periods, in_file[::-1], bool(stated))
    return backwards if len(backwards) > max(len(found), 1) else found


def _overtaken_in(periods: Sequence[Period], order: list[int], is_stated: bool) -> dict[int, int]:
    steps: dict[int, int] = {}  # from each period to the next with the same arms
    latest: dict[frozenset[str], int] = {}
    for at in order:
        if (arms := frozenset(periods[at])) in latest:
            steps[latest[arms]] = at
        latest[arms] = at
    rising = {at: following for at, following in steps.items() if _includes(periods[following], periods[at], is_stated)}
    last: dict[int, int] = {}
    for at in reversed(rising):
        last[at] = last.get(rising[at], rising[at])
    runs: dict[int, list[int]] = {}
    for at in rising:
        runs.setdefault(last[at], []).append(at)
    is_usual = len(rising) >= MOST_STEPS * len(steps)
    return {
        at: end
        for end, run in runs.items()
        if is_stated or _is_running(periods[run[0]], periods[end], is_usual, len(run) >= LONG_RUN)
        for at in run
    }


def _includes(later: Period, earlier: Period, by_users_alone: bool) -> bool:
    for name in later:
        sizes = [(users_of(later[name]), users_of(earlier[name]))]
        for outcome in () if by_users_alone else later[name].keys() & earlier[name]:
            now, then = later[name][outcome], earlier[name][outcome]
            if outcome == "conversion" or math.isclose(now.users, then.users):  # refunds can lower an amount
                sizes.append((abs(now.users * now.mean), abs(then.users * then.mean)))
        if not all(now >= (1 - RESTATED) * then for now, then in sizes):
            return False
    return True


def _is_running(first: Period, last: Period, is_usual: bool, is_long: bool) -> bool:
    if sum(users_of(last[name]) - users_of(first[name]) for name in first) > 0:
        return is_usual or is_long
    now, then = (sum(next(iter(period[name].values())).mean for name in first) for period in (last, first))
    return is_usual and (now > GROWTH * then or (first == last and now > 0))
