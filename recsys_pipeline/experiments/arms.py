"""Every online result is an arm's users, mean and variance on an outcome."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import pyarrow as pa

CONVERSION = "conversion"  # the outcome that is 0 or 1 for each user
CREDIT = "credit"  # the outcome of an interleaved test. Its variance is that of an arm's credit less the control's
UNNAMED = "all"  # the one experiment of results that name none


class Summary(NamedTuple):
    """One arm on one outcome. What the results do not give is NaN."""

    users: float
    mean: float
    variance: float  # between users
    adjustment: float = 0.0  # what CUPED and capping have added to the plain mean

    @classmethod
    def of_conversions(cls, users: float, conversions: float) -> Self:
        rate = conversions / users
        return cls(users, rate, rate * (1 - rate))

    @classmethod
    def weighted(cls, parts: Sequence["Summary"], weights: Sequence[float] | None = None) -> "Summary":
        """Independent parts as one. Without weights it is the summary of all their users together.

        With weights, `users` is how many would give a mean as precise.

        >>> Summary.weighted([Summary(10, 1.0, 0.0), Summary(10, 3.0, 0.0)])
        Summary(users=20.0, mean=2.0, variance=1.0, adjustment=0.0)
        """
        if len(parts) == 1:
            return parts[0]
        weights = [1.0 if math.isnan(weight) else weight for weight in weights or [part.users for part in parts]]
        total = sum(weights)
        mean = sum(weight * part.mean for weight, part in zip(weights, parts, strict=True)) / total
        adjustment = sum(weight * part.adjustment for weight, part in zip(weights, parts, strict=True)) / total
        noises = [weight**2 / part.users for weight, part in zip(weights, parts, strict=True)]
        spread = sum(
            noise * (part.variance + (part.mean - mean) ** 2) for noise, part in zip(noises, parts, strict=True)
        )
        return cls(total**2 / sum(noises), mean, spread / sum(noises), adjustment)

    @property
    def has_noise(self) -> bool:
        """Whether it is known how far chance can move the mean."""
        return not math.isnan(self.variance / self.users)


Period: TypeAlias = dict[str, dict[str, Summary]]  # by arm, and then by outcome


def users_of(arm: Mapping[str, Summary]) -> float:
    return next(iter(arm.values())).users


class Progress(NamedTuple):
    """Of an experiment that is read from the log."""

    start: date
    days: int  # that have been read. With 0 it has not begun
    days_left: int | None  # None where it has no end


@dataclass(frozen=True)
class Experiment:
    name: str
    periods: list[Period]  # each with users of its own, such as a day's
    outcome: str  # the one that an arm must win on
    final: bool = False  # whether it is read once, at its planned end
    split: Mapping[str, float] | None = None  # as planned
    control: str | None = None  # default: the baseline, or where that is no arm, the best arm meets each other
    changed: frozenset[str] = frozenset()  # the arms whose variant is no longer what was tested
    earlier_names: tuple[str, ...] = ()  # of running totals that this one has overtaken
    progress: Progress | None = None
    unclaimed: float = 0.0  # in an interleaved test, the mean credit that is nobody's

    @property
    def is_interleaved(self) -> bool:
        return self.outcome == CREDIT

    @property
    def is_over(self) -> bool:
        """Of results that were counted elsewhere, that is not known."""
        return self.progress is not None and self.progress.days_left == 0

    @cached_property
    def users(self) -> dict[str, float]:
        """By arm, in the order in which they first appear."""
        users: dict[str, float] = {}
        for period in self.periods:
            for name, arm in period.items():
                users[name] = users.get(name, 0) + users_of(arm)
        return users

    def renamed(self, names: Mapping[str, str]) -> "Experiment":
        """With only the arms in `names`, under their new names. Arms that get one name become one arm."""

        def rename(period: Period) -> Period:
            if len(renamed := {names[name]: arm for name, arm in period.items() if name in names}) == len(period):
                return renamed
            parts: dict[str, dict[str, list[Summary]]] = {}
            for name in filter(names.__contains__, period):
                for outcome, summary in period[name].items():
                    parts.setdefault(names[name], {}).setdefault(outcome, []).append(summary)
            return {name: {key: Summary.weighted(found) for key, found in arm.items()} for name, arm in parts.items()}

        split: dict[str, float] = {}
        for name, share in (self.split or {}).items():
            if name in names:
                split[names[name]] = split.get(names[name], 0) + share
        return replace(
            self,
            periods=list(filter(None, map(rename, self.periods))),
            split=split or None,
            control=names.get(self.control or ""),
            changed=frozenset(names[name] for name in self.changed if name in names),
        )


def of_values(values: Mapping[str, float], name: str = UNNAMED) -> Experiment:
    """An experiment of which only each arm's value is known."""
    return Experiment(
        name, [{arm: {"value": Summary(math.nan, value, math.nan)} for arm, value in values.items()}], "value"
    )


def of_conversions(counts: Mapping[str, tuple[float, float]], name: str = UNNAMED, final: bool = False) -> Experiment:
    """From each arm's users and conversions."""
    period = {arm: {CONVERSION: Summary.of_conversions(*pair)} for arm, pair in counts.items()}
    return Experiment(name, [period], CONVERSION, final)


ARMS = pa.schema(
    [("experiment", pa.string()), ("period", pa.int32()), ("variant", pa.string()), ("outcome", pa.string())]
    + [(name, pa.float64()) for name in Summary._fields]
)


def arms_table(experiments: Iterable[Experiment]) -> pa.Table:
    """The experiments' figures, to store."""
    rows = [
        (experiment.name, number, name, outcome, *summary)
        for experiment in experiments
        for number, period in enumerate(experiment.periods)
        for name, arm in period.items()
        for outcome, summary in arm.items()
    ]
    return pa.table(list(zip(*rows, strict=True)), schema=ARMS) if rows else ARMS.empty_table()


def periods_of(table: pa.Table) -> dict[str, list[Period]]:
    """By experiment, from an `arms_table`."""
    found: dict[str, dict[int, Period]] = {}
    for experiment, number, name, outcome, *figures in zip(*table.to_pydict().values(), strict=True):
        found.setdefault(experiment, {}).setdefault(number, {}).setdefault(name, {})[outcome] = Summary(*figures)
    return {experiment: list(periods.values()) for experiment, periods in found.items()}
