"""From what each user did to each arm's summary, day by day, with less noise than the plain means have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.experiments.arms import CONVERSION, CREDIT, Summary

EVENTS, REVENUE = "events", "revenue"
CAP_QUANTILE = 0.99  # of the users who have any, in all arms together
FEWEST_FOR_CUPED = 30  # users with an outcome in each arm. With fewer, the adjustment could outweigh the mean.


class Activity(NamedTuple):
    """The events that count, in any order."""

    user: Ints
    day: Ints  # 0 is the experiment's first
    revenue: Floats | None = None
    team: Ints | None = None  # in an interleaved test: the arm that added the item, or -1 for nobody


@dataclass(frozen=True)
class Cohort:
    """The users who count, fixed before their arm could have had an effect."""

    arm: Ints  # in an interleaved test 0 for all
    counts_from: Ints  # the first day at whose end each counts
    before: Mapping[str, Floats]  # events, and any revenue, before the start
    activity: Activity


class Reading(NamedTuple):
    """Each arm's summaries at the end of a day. An arm without users yet is None."""

    day: int
    arms: list[dict[str, Summary] | None]
    capped: int = 0  # users whose revenue was above the cap
    cap: float = np.inf
    unclaimed: float = 0.0  # in an interleaved test, the mean credit that is nobody's


def split_readings(cohort: Cohort, n_arms: int, days: Sequence[int], daily: str) -> Iterator[Reading]:
    """For each of these ascending days. The last has every outcome, and the others only `daily`."""
    before = {name: _capped(amounts)[0] for name, amounts in cohort.before.items()}
    before[CONVERSION] = (before[EVENTS] > 0).astype(float)
    for day, totals in _running_totals(cohort, days, 1):
        counts = cohort.counts_from <= day
        arm, amounts = cohort.arm[counts], {name: total[0, counts] for name, total in totals.items()}
        amounts = {CONVERSION: (amounts[EVENTS] > 0).astype(float), **amounts}
        summaries, cap = {}, np.inf
        for name in amounts if day == days[-1] else [daily]:
            summaries[name], limit = _summaries(amounts[name], before[name][counts], arm, n_arms)
            cap = limit if name == REVENUE else cap
        arms = [{name: found[at] for name, found in summaries.items()} for at in range(n_arms)]
        capped = int(np.count_nonzero(np.abs(amounts[REVENUE]) > cap)) if REVENUE in summaries else 0
        yield Reading(day, [found if found[daily].users else None for found in arms], capped, cap)


def interleaved_readings(
    cohort: Cohort, n_arms: int, days: Sequence[int], outcome: str, control: int
) -> Iterator[Reading]:
    """Every user is in every arm, so an arm's variance is that of its credit less the control's."""
    for day, totals in _running_totals(cohort, days, n_arms + 1):
        credits = totals[REVENUE if outcome == REVENUE else EVENTS][:, cohort.counts_from <= day]
        if not (users := credits.shape[1]):
            yield Reading(day, [None] * n_arms)
            continue
        credits = (credits > 0).astype(float) if outcome == CONVERSION else _capped(credits)[0]
        # About 0 and not about the mean, so that a few users who all agree show no more than a sign test would.
        spreads = [float(np.mean((row - credits[control]) ** 2)) for row in credits[:-1]]
        means = credits.mean(axis=1).tolist()
        arms = [{CREDIT: Summary(users, mean, spread)} for mean, spread in zip(means, spreads, strict=False)]
        yield Reading(day, [*arms], unclaimed=means[-1])


def _running_totals(cohort: Cohort, days: Sequence[int], teams: int) -> Iterator[tuple[int, dict[str, Floats]]]:
    """By amount, [team, user]. The last team is nobody's."""
    activity, users = cohort.activity, len(cohort.arm)
    totals = {name: np.zeros(teams * users) for name in ([EVENTS] if activity.revenue is None else [EVENTS, REVENUE])}
    earlier = -1
    for day in days:
        new = np.flatnonzero((activity.day > earlier) & (activity.day <= day))
        cell = activity.user[new] + (0 if activity.team is None else activity.team[new].astype(int) % teams * users)
        totals[EVENTS] += np.bincount(cell, minlength=teams * users)
        if activity.revenue is not None:
            totals[REVENUE] += np.bincount(cell, activity.revenue[new], teams * users)
        earlier = day
        yield day, {name: total.reshape(teams, users) for name, total in totals.items()}


def _capped(amounts: Floats) -> tuple[Floats, float]:
    sizes = np.abs(amounts[amounts != 0])
    cap = float(np.quantile(sizes, CAP_QUANTILE)) if len(sizes) else np.inf
    return np.clip(amounts, -cap, cap), cap


def _summaries(plain: Floats, before: Floats, arm: Ints, n_arms: int) -> tuple[list[Summary], float]:
    """With the cap. CUPED takes out what the same outcome before the start predicts, by one slope for all arms."""
    values, cap = _capped(plain)
    if np.bincount(arm[values != 0], minlength=n_arms).min() >= FEWEST_FOR_CUPED and np.ptp(before):
        centred = before - before.mean()
        values = values - np.sum(centred * values) / np.sum(centred * centred) * centred
    users = np.bincount(arm, minlength=n_arms)
    means, plain_means = (np.bincount(arm, part, n_arms) / np.maximum(users, 1) for part in (values, plain))
    variances = np.bincount(arm, (values - means[arm]) ** 2, n_arms) / np.maximum(users - 1, 1)
    figures = zip(users.tolist(), means.tolist(), variances.tolist(), (means - plain_means).tolist(), strict=True)
    return [Summary(*row) for row in figures], cap
