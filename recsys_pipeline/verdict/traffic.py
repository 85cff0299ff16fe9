"""Fitting the next test to the traffic that it can have: how many arms, which design, and what it can find."""

import math
from typing import Literal, NamedTuple

from recsys_pipeline.experiments.sizing import INTERLEAVING_GAIN, detectable_lift, lift_error
from recsys_pipeline.study.experiments import MOST_INTERLEAVED
from recsys_pipeline.study.verdict import Verdict

EXAMPLE_RATE = 0.02
ALL_CONVERT = 0.9  # a log in which this share of the users convert does not hold the other visitors
# Before any online result, a test is sized for this share of the offline lift, and never for more than the second.
ONLINE_SHARE, MOST_HOPED = 0.5, 0.25


class WeeklyUsers(NamedTuple):
    """In the log's last whole weeks."""

    users: float
    converters: float


class Traffic(NamedTuple):
    visitors: float | None  # a week. None where nothing tells
    rate: float  # of conversion. 1 where only those who convert are known
    source: Literal["stated", "log", "converters", "example"]
    is_rate_known: bool = True

    def error(self, weeks: float, arms: int) -> float:
        assert self.visitors
        if self.source == "converters":  # they are the rare events among visitors of unknown number
            return math.sqrt(2 * arms / (self.visitors * weeks))
        return lift_error(self.visitors * weeks, self.rate, arms)


class Sizing(NamedTuple):
    arms: int
    is_interleaved: bool = False
    hoped: float = math.nan  # the lift that it is sized for
    detectable: float = math.nan  # with 80% power

    @property
    def can_tell(self) -> bool:
        return not self.detectable > self.hoped


def traffic_of(settings: Verdict, logged: WeeklyUsers | None, online_rate: float | None) -> Traffic:
    rate = settings.conversion_rate or online_rate
    if settings.visitors_per_week:
        return Traffic(settings.visitors_per_week, rate or EXAMPLE_RATE, "stated", bool(rate))
    if not logged or not logged.converters:
        return Traffic(None, rate or EXAMPLE_RATE, "example", bool(rate))
    if logged.converters >= ALL_CONVERT * logged.users:
        if stated := settings.conversion_rate:
            return Traffic(round(logged.converters / stated), stated, "stated")
        return Traffic(logged.converters, 1.0, "converters")
    return Traffic(logged.users, rate or logged.converters / logged.users, "log")


def hoped_lift(forecast_lift: float, is_online: bool, min_lift: float) -> float:
    """Offline lifts shrink online, where the lists are only a part of what visitors see."""
    expected = 0.0 if math.isnan(forecast_lift) else forecast_lift
    return max(min_lift, expected if is_online else min(ONLINE_SHARE * expected, MOST_HOPED))


def size_test(traffic: Traffic, weeks: int, most_arms: int, hoped: float, may_interleave: bool) -> Sizing:
    """The most arms that can show the lift in a split test, or else in an interleaved one, or else the best try."""
    if not traffic.visitors:
        return Sizing(most_arms)
    options = [
        Sizing(arms, is_interleaved, hoped, detectable_lift(traffic.error(weeks * gain, arms), arms))
        for is_interleaved, gain in [(False, 1.0), (True, INTERLEAVING_GAIN)][: 1 + may_interleave]
        for arms in range(min(most_arms, MOST_INTERLEAVED) if is_interleaved else most_arms, 1, -1)
    ]
    return next((option for option in options if option.can_tell), options[-1])
