"""What experiments have shown, in sentences."""

import json
import math
from collections.abc import Collection, Iterator, Mapping

from recsys_pipeline.experiments.arms import UNNAMED, Experiment
from recsys_pipeline.experiments.outlook import FIRST_DAYS, MOST_DAYS, Outlook, outlook_of
from recsys_pipeline.experiments.readout import Readout, Row
from recsys_pipeline.verdict.wording.phrases import lift_text, listing, outcome_name, percent

MOST_TOLD = 3  # of more experiments than this, only the pooled figures are said


def readout_sentences(
    readout: Readout, versions: Mapping[str, str] | None = None, blocked: Collection[str] = (), min_lift: float = 0.05
) -> Iterator[str]:
    """Faulty splits, who won, and what keeps a winner from shipping. `versions` are those of the variants now."""
    yield from list(fault_sentences(readout))[-MOST_TOLD:]
    valid = readout.valid
    for experiment in valid if len(valid) <= MOST_TOLD else [one for one in valid if one.progress][-MOST_TOLD:]:
        if rows := readout.rows(experiment):
            yield _who_won(rows[0], _name(experiment.name))
        if experiment.progress:
            shipping = [one.main.variant for one in readout.standings if one.ships and one.main.variant not in blocked]
            yield _what_now(experiment, outlook_of(experiment, rows, min_lift), min_lift, shipping)
    for place, standing in enumerate(readout.standings):
        if standing.experiments > 1 or len(valid) > MOST_TOLD:
            where = f"{standing.experiments:,} experiments together" if standing.experiments > 1 else None
            if place < MOST_TOLD or standing.has_won:
                yield _pooled(standing.main, where or _name(standing.main.experiment))
        if standing.has_won or not place:
            yield from map(_other_outcome, standing.others)
        if standing.is_changed:
            yield _changed(standing.main.variant, (versions or {}).get(standing.main.variant))
        if standing.has_won and standing.main.variant in blocked:
            yield f"{standing.main.variant} breaks a guardrail, so it does not ship."
    if any(readout.baseline in experiment.changed for experiment in valid):
        yield f"{readout.baseline} has changed since it was the control, so those lifts are over what it was then."
    if valid and not any(readout.baseline in {*one.users, *(one.split or ())} for one in readout.experiments):
        yield (
            "No experiment has the baseline as an arm, so none can say what to ship. Name it in verdict.baseline, "
            "or give its name in the results in online.arms."
        )
    elif not all(experiment.final for experiment in valid) and _has_intervals(readout):
        yield "These intervals hold however often you look, so they are wider than those of a single planned look."


def fault_sentences(readout: Readout) -> Iterator[str]:
    told = {id(fault): (name, fault) for name, fault in readout.faults.items()}
    for name, fault in told.values():
        where = _name(name) if fault.experiments == 1 else f"{fault.experiments:,} experiments up to {name}"
        sizes = listing([f"{arm} has {users:,.0f}" for arm, users in fault.users.items()])
        if fault.planned:
            total = sum(fault.planned[arm] for arm in fault.users)
            shares = " to ".join(f"{100 * fault.planned[arm] / total:.3g}" for arm in fault.users)
            chance = f"p = {fault.p_value:.1g}" if fault.p_value else "p < 1e-300"
            meaning = f"Chance does not explain that on a split of {shares} ({chance}), so it is invalid."
        else:
            example = ", ".join(f"{json.dumps(arm)} = {1 / len(fault.users):.2g}" for arm in fault.users)
            meaning = "That is no even or round split, so it decides nothing without the planned one, "
            meaning += f"as in split = {{ {example} }}."
        yield f"In {where}, {sizes} users. {meaning}"


def _what_now(experiment: Experiment, outlook: Outlook, min_lift: float, shipping: Collection[str]) -> str:
    """Ship, stop or wait."""
    assert experiment.progress
    name, (start, days, left) = f"Experiment {experiment.name}", experiment.progress
    after = f"{name}, after {days:,} day{'s' * (days != 1)}:"
    if outlook.state == "planned":
        return f"{name} has not begun: it starts on {start}, after the log's end."
    if outlook.state == "no users":
        return f"{after} wait, since no user counts yet."
    if winner := next((arm for arm in shipping if arm in experiment.users), None):
        step = f"stop, since a split test has confirmed {winner}" if experiment.is_interleaved else f"ship {winner}"
        return f"{after} {step}."
    if outlook.state == "won":
        step = "stop, and confirm its winner in a split test" if experiment.is_interleaved else "its winner cannot ship"
        return f"{after} {step}."
    if outlook.state == "ended":
        return f"{after} stop. It has ended without a winner."
    if outlook.state == "hopeless":
        return f"{after} stop. No arm can still gain {percent(min_lift)}."
    if outlook.days is None or outlook.lift is None:
        return f"{after} wait. Too little has happened to say for how long."
    more = f"about {float(f'{outlook.days:.2g}'):,.0f} more day{'s' * (outlook.days != 1)}"
    if outlook.state == "too slow":
        return f"{after} stop. A lift of {outlook.lift:.0%} would take {more} to show."
    beyond = " That is beyond its `end`." if left is not None and outlook.days > left else ""
    if outlook.days > MOST_DAYS:
        small = f"One of {outlook.lift:.0%} would take {more}."
        return f"{after} wait until day {FIRST_DAYS}, since a large lift may yet show. {small}"
    return f"{after} wait {more}, in which a lift of {outlook.lift:.0%} would show.{beyond}"


def _name(experiment: str) -> str:
    return "the A/B test" if experiment == UNNAMED else f"experiment {experiment}"


def _has_intervals(readout: Readout) -> bool:
    return any(not math.isnan(standing.main.p_value) for standing in readout.standings)


def _lift(row: Row) -> str:
    found = row.comparison
    if math.isnan(found.lift):
        return f"has no relative lift over {row.control}, which scores 0"
    size = lift_text(found.lift, found.evidence.low, found.evidence.high)
    return f"has a lift of {size} over {row.control}, on {outcome_name(row.outcome)}"


def _who_won(row: Row, where: str) -> str:
    if math.isnan(row.p_value):
        cure = "Only `users` with `conversions` or a `deviation` can show if that is chance."
        return f"In {where}, {row.variant} {_lift(row)}. {cure}"
    if row.finding == "ahead":
        return f"{row.variant} won {where}: it {_lift(row)}."
    if row.finding == "behind":
        return f"{row.control} won {where}: the best other arm, {row.variant}, {_lift(row)}."
    return f"No arm clearly won {where}: {row.variant} {_lift(row)}."


def _pooled(row: Row, where: str) -> str:
    judgement = {"ahead": "That is a clear win.", "behind": "That is a clear loss.", "none": "That may be chance."}
    return f"In {where}, {row.variant} {_lift(row)}. {judgement[row.finding]}"


def _other_outcome(row: Row) -> str:
    text = f"{row.variant} {_lift(row)}."
    if not row.is_loss:
        return text
    if math.isnan(row.p_value):
        column = "revenue_deviation" if row.outcome == "revenue" else "deviation"
        return f"{text} Only its standard deviation between users can show if that fall is chance: add `{column}`."
    return f"{text} That counts as a loss, so it does not ship."


def _changed(variant: str, version: str | None) -> str:
    cure = f' If its lists are the same, add "{version}" to verdict.unchanged.' if version else ""
    return f"The parameters or the code of {variant} have changed since its test, so that result cannot ship it.{cure}"
