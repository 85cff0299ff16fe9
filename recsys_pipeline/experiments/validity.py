"""Whether an experiment's arms have the sizes that were planned. If not, users were lost, and its results mislead."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from scipy.special import chdtrc

from recsys_pipeline.experiments.arms import Experiment

LEAST_P_VALUE = 0.001
# Shares that people choose. 45 is left out, since an even split becomes that when a fifth of an arm is lost.
ROUND_SHARES = [share / 100 for share in (1, 2, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 75, 80, 85, 90, 95, 98, 99)]
ROUND_SHARES += [1 / 3, 2 / 3]


class SplitFault(NamedTuple):
    users: Mapping[str, float]
    planned: Mapping[str, float] | None  # None where no split is stated, and the arms match no round one
    p_value: float
    experiments: int = 1  # whose users were added up to show it


def split_p_value(users: Mapping[str, float], shares: Mapping[str, float]) -> float:
    """By chi-square. The shares need not add up to 1."""
    per_share = sum(users.values()) / sum(shares[name] for name in users)
    statistic = sum(
        (count - per_share * shares[name]) ** 2 / (per_share * shares[name]) for name, count in users.items()
    )
    return float(chdtrc(len(users) - 1, statistic))


def split_faults(experiments: Sequence[Experiment]) -> dict[str, SplitFault]:
    """By experiment. Small ones with one plan are also checked together, since a steady loss shows in no single day."""
    faults: dict[str, SplitFault] = {}
    alike: dict[tuple[bool, frozenset[tuple[str, float]]], list[Experiment]] = {}
    for experiment in experiments:
        users, stated = experiment.users, experiment.split
        if experiment.progress and users and stated:  # here the plan names every arm, so one without users is a fault
            users = dict.fromkeys(stated, 0.0) | users
        if len(users) < 2 or experiment.is_interleaved or math.isnan(sum(users.values())):
            continue
        is_stated = stated is not None and set(users) <= set(stated)
        plans = [{name: stated[name] for name in users}] if stated and is_stated else _round_splits(users)
        if plan := next((plan for plan in plans if split_p_value(users, plan) >= LEAST_P_VALUE), None):
            alike.setdefault((is_stated, frozenset(plan.items())), []).append(experiment)
        else:
            faults[experiment.name] = _fault(users, stated if is_stated else None)
    for (is_stated, shares), group in alike.items():
        plan, sizes = dict(shares), [experiment.users for experiment in group]
        users = {name: sum(size.get(name, 0) for size in sizes) for name in dict.fromkeys([*sizes[0], *plan])}
        plans = [plan] if is_stated else _round_splits(users)
        if all(split_p_value(users, plan) < LEAST_P_VALUE for plan in plans):
            fault = _fault(users, plan if is_stated else None)._replace(experiments=len(group))
            faults |= dict.fromkeys((experiment.name for experiment in group), fault)
    return faults


def _fault(users: Mapping[str, float], planned: Mapping[str, float] | None) -> SplitFault:
    return SplitFault(users, planned, split_p_value(users, planned or dict.fromkeys(users, 1.0)))


def _round_splits(users: Mapping[str, float]) -> Iterator[dict[str, float]]:
    """An even split, one arm at a round share with the others even, and every arm at a round share."""
    yield dict.fromkeys(users, 1 / len(users))
    total = sum(users.values())
    nearest = {name: min(ROUND_SHARES, key=lambda share: abs(share - count / total)) for name, count in users.items()}
    for name, share in nearest.items():
        yield dict.fromkeys(users, round((1 - share) / (len(users) - 1), 9)) | {name: round(share, 9)}
    if math.isclose(sum(nearest.values()), 1):
        yield nearest
