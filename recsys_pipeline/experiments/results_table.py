"""From a table of A/B results to experiments. It may hold totals, daily rows, running totals or one row a user."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats
from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.experiments.arms import CONVERSION, UNNAMED, Experiment, Period, Summary
from recsys_pipeline.experiments.columns import Columns
from recsys_pipeline.experiments.running_totals import overtaken
from recsys_pipeline.logs.ids import rival_words

AMOUNTS = ("revenue", "mean", "value")  # the first is a total of the row's users, and the others are for one user
TOTAL = re.compile(r"|\(?((grand|sub)[ -]?)?(totals?|sum|all|overall)( (arms|variants|users))?\)?:?", re.IGNORECASE)
LEAST_DEVIATION = 0.9  # of the least that is possible, which leaves room for rounding


@dataclass(frozen=True)
class Results:
    experiments: list[Experiment]
    notes: list[str]  # what was not counted, and why


class _Arm(NamedTuple):
    experiment: str
    date: str
    variant: str
    outcomes: dict[str, Summary]


def read_results(columns: Columns, outcome: str | None = None, running_totals: bool | None = None) -> Results:
    notes: list[str] = []
    is_by_user = "users" not in columns and ("user" in columns or "converted" in columns)
    if is_by_user:
        columns.names.pop("date", None)
    arms = list(_arms_of_users(columns, notes) if is_by_user else _arms_of_totals(columns, notes))
    notes += _oddities(arms)
    if unused := list(columns.unused_numbers()):
        notes.append(f"These columns of numbers are not used: {', '.join(unused)}. online.columns gives one a role.")
    held = list(dict.fromkeys(name for arm in arms for name in arm.outcomes))
    if arms and outcome and outcome not in held:
        raise UserError(f"it holds no outcome '{outcome}'. {suggest(outcome, held)}")
    periods: dict[tuple[str, str], Period] = {}
    for arm in arms:
        periods.setdefault((arm.experiment, arm.date), {})[arm.variant] = arm.outcomes
    keys = list(periods)
    included = {} if is_by_user else _overtaken(periods, running_totals)
    if included and running_totals is None:
        notes.append(
            f"The rows look like running totals, so only the last counts, and {len(included):,} earlier ones do not. "
            "If each has users of its own, set online.running_totals = false."
        )
    earlier: dict[str, list[str]] = {}
    for at, last in included.items():
        earlier.setdefault(keys[last][0], []).append(keys[at][0])
    kept: dict[str, list[Period]] = {}
    for at, key in enumerate(keys):
        if at not in included:
            kept.setdefault(key[0], []).append(periods[key])
    experiments = [
        Experiment(name, found, outcome or held[0], earlier_names=tuple(dict.fromkeys(earlier.get(name, ()))))
        for name, found in kept.items()
    ]
    return Results(experiments, notes)


def _oddities(arms: list[_Arm]) -> Iterator[str]:
    for kind, names in (("arms", [arm.variant for arm in arms]), ("experiments", [arm.experiment for arm in arms])):
        if rivals := rival_words(dict.fromkeys(names)):
            yield f"'{rivals[0]}' and '{rivals[1]}' count as two {kind}. If they are one, spell it in one way."
    sizes = Counter((arm.experiment, arm.date) for arm in arms)
    if alone := [arm for arm in arms if sizes[arm.experiment, arm.date] == 1]:
        yield (
            f"Arms that are alone in their experiment or on their date are compared with nothing: {len(alone):,}, "
            f"such as the variant '{alone[0].variant}' in the experiment '{alone[0].experiment}'."
        )
    for name, rows in Counter(name for arm in arms for name in arm.outcomes).items():
        if rows < len(arms):
            yield f"Rows without a figure for {name} do not count for that outcome: {len(arms) - rows:,}."


def _overtaken(periods: dict[tuple[str, str], Period], stated: bool | None) -> dict[int, int]:
    """An experiment's dates may be running totals. So may whole experiments, where each is one row."""
    keys, values = list(periods), list(periods.values())
    groups: dict[str, list[int]] = {}
    for at, (experiment, _) in enumerate(keys):
        groups.setdefault(experiment, []).append(at)
    has_dates = len(groups) < len(keys)
    return {
        places[at]: places[last]
        for places in (groups.values() if has_dates else [list(range(len(keys)))])
        for at, last in overtaken([values[at] for at in places], [" ".join(keys[at]) for at in places], stated).items()
    }


def is_total(variant: str) -> bool:
    """Whether a row adds up the arms: it names none, or is called a total."""
    return TOTAL.fullmatch(variant) is not None


def _arms_of_totals(columns: Columns, notes: list[str]) -> Iterator[_Arm]:
    totals = np.array([is_total(name) for name in columns.text("variant")], bool)
    for role in ("experiment", "date"):
        totals |= np.array(["total" in name.casefold().split() for name in columns.text(role)], bool)
    if totals.any():
        notes.append(f"Rows that name no arm, or a total, are left out: {totals.sum():,}.")
        columns.rows = columns.rows[~totals]
    for role in ("user", "converted"):
        columns.names.pop(role, None)
    users, outcomes = columns.numbers("users"), _outcomes_of_totals(columns)
    keys = list(zip(columns.text("experiment", UNNAMED), columns.text("date"), columns.text("variant"), strict=True))
    _refuse_repeats(columns, keys)
    for row, (experiment, date, variant) in enumerate(keys):
        if not experiment:
            columns.refuse(row, "experiment", "names no experiment. Name one in every row.")
        if users[row] != 0:
            found = {name: summary for name, summaries in outcomes.items() if (summary := summaries[row])}
            yield _Arm(experiment, date, variant, found)


def _outcomes_of_totals(columns: Columns) -> dict[str, list[Summary | None]]:
    """By outcome, each row's summary. None where the row has none."""
    amounts, users = [role for role in AMOUNTS if role in columns], columns.numbers("users")
    if needy := next((role for role in ("conversions", "revenue") if role in columns and "users" not in columns), None):
        raise UserError(f"`{columns.names[needy]}` needs the number of `users`. Add it, or name it in online.columns.")
    if not amounts and "conversions" not in columns:
        raise UserError(
            "it needs `users` with `conversions`, with `revenue` or with a `mean`, or else a `value`. "
            f"Its columns are {', '.join(map(str, columns.rows.columns))}: give those their roles in online.columns."
        )
    outcomes: dict[str, list[Summary | None]] = {}
    conversions, per_user = columns.numbers("conversions"), 1 / np.where(users == 0, np.nan, users)
    if "conversions" in columns:
        too_many = "is more than the row's users. Count the users who converted, or give orders per user as a `mean`."
        columns.require(conversions <= users, "conversions", too_many)
        pairs = zip(users.tolist(), conversions.tolist(), strict=True)
        outcomes[CONVERSION] = [Summary.of_conversions(*pair) if pair[0] else None for pair in pairs]
    # A plain `deviation` belongs to the amount per user, or else to the revenue.
    owner = next((role for role in ("mean", "value", "revenue") if role in amounts), None)
    if not owner or (owner == "revenue" and "revenue_deviation" in columns):
        columns.names.pop("deviation", None)
    if "revenue" not in amounts:
        columns.names.pop("revenue_deviation", None)
    for role in amounts:
        mean = columns.numbers(role, may_be_blank=bool(outcomes)) * (per_user if role == "revenue" else 1)
        spread = "deviation" if role == owner and "deviation" in columns else f"{role}_deviation"
        deviation = columns.numbers(spread, may_be_blank=True)
        deviation = np.where((deviation == 0) & (mean != 0), np.nan, deviation)  # how some exports write a blank
        if role == "revenue":
            _refuse_standard_errors(columns, spread, mean, deviation, conversions * per_user)
        figures = zip(users.tolist(), mean.tolist(), (deviation**2).tolist(), strict=True)
        outcomes[role] = [None if np.isnan(row[1]) else Summary(*row) for row in figures]
    return outcomes


def _refuse_standard_errors(columns: Columns, role: str, mean: Floats, deviation: Floats, rate: Floats) -> None:
    """Revenue varies least if all buyers spend the same. A smaller deviation is a mistake, and would ship noise."""
    least = np.abs(mean) * np.sqrt(1 / np.where(rate > 0, rate, np.nan) - 1)
    complaint = "is too small for so few buyers. Give the standard deviation of all users' revenue, zeros included."
    columns.require(~(deviation < LEAST_DEVIATION * least), role, complaint)


def _refuse_repeats(columns: Columns, keys: list[tuple[str, str, str]]) -> None:
    first: dict[tuple[str, str, str], int] = {}
    for row, key in enumerate(keys):
        if (other := first.setdefault(key, row)) != row:
            pair = columns.rows.iloc[[other, row]]
            differing = [name for name in columns.others() if pair[name].nunique() > 1]
            cure = "Keep one. If they are days or separate tests, add a column `date` or `experiment`."
            if differing:
                name, cell = differing[0], pair[differing[0]].iloc[0]
                cure = (
                    f"They differ in `{name}`. Choose rows with online.where, as in \"{name} = '{cell}'\", "
                    "or name that column as the `date` or the `experiment` in online.columns."
                )
            columns.refuse(row, "variant", f"has two results. {cure}")


def _arms_of_users(columns: Columns, notes: list[str]) -> Iterator[_Arm]:
    """A user's rows are added up, and a blank amount is 0."""
    flag = next((role for role in ("converted", "conversions") if role in columns), None)
    amounts = [role for role in AMOUNTS if role in columns]
    if not (flag or amounts):
        raise UserError("each user needs `converted`, `revenue` or a `value`. Add one, or name it in online.columns.")
    columns.names = {
        role: name for role, name in columns.names.items() if role in ("experiment", "variant", "user", flag, *amounts)
    }
    users = pd.DataFrame({role: np.nan_to_num(columns.numbers(role, may_be_blank=True)) for role in amounts})
    if flag:
        users[CONVERSION] = columns.numbers(flag)
        columns.require(
            (users[CONVERSION].to_numpy() <= 1) | (flag == "conversions"), flag, "is neither 0 nor 1. Mend it."
        )
    users = users.assign(experiment=columns.text("experiment", UNNAMED), variant=columns.text("variant"))
    users["user"] = columns.text("user") if "user" in columns else users.index
    if (is_blank := (users.variant == "") | (users.user == "")).any():
        notes.append(f"Rows that name no arm or no user are left out: {is_blank.sum():,}.")
    users = users[~is_blank].groupby(["experiment", "variant", "user"], sort=False).sum().reset_index()
    if (in_two := users.duplicated(["experiment", "user"], keep=False)).any():
        notes.append(f"Users who are in two arms are left out: {users.user[in_two].nunique():,}.")
    for (experiment, variant), arm in users[~in_two].groupby(["experiment", "variant"], sort=False):
        outcomes = {CONVERSION: Summary.of_conversions(len(arm), int((arm[CONVERSION] > 0).sum()))} if flag else {}
        outcomes |= {role: Summary(len(arm), float(arm[role].mean()), float(arm[role].var())) for role in amounts}
        yield _Arm(experiment, "", variant, outcomes)
