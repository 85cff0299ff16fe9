"""One arm against its control on one outcome: the lift, its interval and its p-value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import betainc, betaincinv, ndtr, ndtri

from recsys_pipeline.experiments.arms import Summary
from recsys_pipeline.experiments.looks import critical_z, p_value_of

# The delta method needs this many events in the smaller arm. Between even arms the skews of the two means cancel.
# Between uneven ones they do not, and a small arm hides the long tail that it has not met yet.
EVENTS_IF_EVEN, EVENTS_IF_UNEVEN, UNEVEN = 50, 1000, 3


class Evidence(NamedTuple):
    """All NaN where the variance is not known. An end of the interval is NaN where there is no bound."""

    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    z: float = math.nan  # as a single look would read it
    error: float = math.nan  # of the relative lift


NO_DIFFERENCE = Evidence(p_value=1.0, z=0.0, error=math.inf)


class Comparison(NamedTuple):
    value: float
    control_value: float
    users: float
    control_users: float
    lift: float  # NaN where the control has 0
    raw_lift: float  # before CUPED and capping
    evidence: Evidence


def compare(pairs: Sequence[tuple[Summary, Summary]], final: bool) -> Comparison:
    """Each pair is the arm and its control in one period.

    Periods are pooled with the weights of Mantel and Haenszel, which depend on the arms' sizes and on no outcome.
    """
    weights = [arm.users * control.users / (arm.users + control.users) for arm, control in pairs]
    arms, controls = zip(*pairs, strict=True)
    arm, control = Summary.weighted(arms, weights), Summary.weighted(controls, weights)
    return Comparison(
        arm.mean,
        control.mean,
        sum(part.users for part in arms),
        sum(part.users for part in controls),
        _lift(arm.mean, control.mean),
        _lift(arm.mean - arm.adjustment, control.mean - control.adjustment),
        _evidence(arm, control, final),
    )


def compare_credits(arm: Summary, control: Summary, final: bool) -> Comparison:
    """In an interleaved test, where each user credits both."""
    difference, lift, evidence = arm.mean - control.mean, _lift(arm.mean, control.mean), NO_DIFFERENCE
    if arm.variance > 0:
        evidence = _of_difference(difference, math.sqrt(arm.variance / arm.users), control.mean, final)
    return Comparison(arm.mean, control.mean, arm.users, control.users, lift, lift, evidence)


def _lift(value: float, control: float) -> float:
    return (value - control) / abs(control) if control else math.nan


def _evidence(arm: Summary, control: Summary, final: bool) -> Evidence:
    if not (arm.has_noise and control.has_noise):
        return Evidence()
    both = Summary.weighted([arm, control])
    if both.variance <= 0:  # every user did the same
        return NO_DIFFERENCE
    if min(arm.mean, control.mean) < 0:
        error = math.sqrt(arm.variance / arm.users + control.variance / control.users) or math.sqrt(both.variance)
        return _of_difference(arm.mean - control.mean, error, abs(control.mean), final)
    # An amount is as noisy as a count of events that are each worth this much. A rare conversion is worth about 1.
    worth = max(side.variance / side.mean for side in (arm, control, both) if side.mean > 0)
    events, control_events = arm.users * arm.mean / worth, control.users * control.mean / worth
    is_uneven = max(arm.users, control.users) > UNEVEN * min(arm.users, control.users)
    if (
        min(events, control_events) >= (EVENTS_IF_UNEVEN if is_uneven else EVENTS_IF_EVEN)
        and arm.variance * control.variance
    ):
        return _by_delta_method(arm, control, final)
    return _given_all_events(events, control_events, arm.users / control.users, final)


def _by_delta_method(arm: Summary, control: Summary, final: bool) -> Evidence:
    """On the logarithm of the ratio."""
    error = math.sqrt(sum(side.variance / side.users / side.mean**2 for side in (arm, control)))
    log_ratio, margin = math.log(arm.mean / control.mean), critical_z(error, final) * error
    z = log_ratio / error
    return Evidence(
        math.expm1(log_ratio - margin), math.expm1(log_ratio + margin), p_value_of(z, error, final), z, error
    )


def _given_all_events(events: float, control_events: float, size_ratio: float, final: bool) -> Evidence:
    """The exact test of two rates: of all events, those that fall to the arm are binomial."""
    fair_share = size_ratio / (1 + size_ratio)
    error = 1 / math.sqrt((events + control_events) * fair_share * (1 - fair_share))
    tail = ndtr(-critical_z(error, final))

    def least_odds(own: float, other: float) -> float:
        share = betaincinv(own, other + 1, tail) if own else 0.0
        return float(share / (1 - share)) if 0 < share < 1 else 0.0

    if events > size_ratio * control_events:
        z = max(0.0, -ndtri(betainc(events, control_events + 1, fair_share)))
    else:
        z = min(0.0, ndtri(betainc(control_events, events + 1, 1 - fair_share)))
    low, inverse_high = least_odds(events, control_events) / size_ratio, least_odds(control_events, events) * size_ratio
    high = 1 / inverse_high - 1 if inverse_high else math.nan
    return Evidence(low - 1, high, p_value_of(z, error, final), float(z), error)


def _of_difference(difference: float, error: float, level: float, final: bool) -> Evidence:
    """For a difference with a normal error, as a share of `level`. It needs no mean to be positive."""
    relative_error, z = error / (max(level, abs(difference)) or error), difference / error
    margin = critical_z(relative_error, final) * error
    low, high = ((difference + side * margin) / (level or math.nan) for side in (-1, 1))
    return Evidence(low, high, p_value_of(z, relative_error, final), z, relative_error)
