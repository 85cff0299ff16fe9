"""Reading each experiment from the log."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.arms import CREDIT, Experiment, Progress, arms_table
from recsys_pipeline.experiments.cohort import CLOCK_CHANGE, DAY, Counts, Span, read_cohort
from recsys_pipeline.experiments.outcomes import Reading, interleaved_readings, split_readings
from recsys_pipeline.experiments.readout import read_out, rows_table
from recsys_pipeline.logs.items import NO_USERS
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.experiments import (
    AllExperimentFacts,
    ExperimentFacts,
    arms_of,
    as_experiment,
    closing_time,
    control_of,
    every_variant,
    experiment_results,
    span_of,
)
from recsys_pipeline.pipeline.results.launches import (
    assignment_problem,
    load_launch,
    note_first_reading,
    refuse_another_assignment,
)
from recsys_pipeline.pipeline.results.sources import exposure_files, exposures_sql, items, sessions, users
from recsys_pipeline.pipeline.results.variants import search, variants
from recsys_pipeline.splits.relevance import outcome_sql
from recsys_pipeline.sql import Connection, connect, literal, parquet
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.study.experiments import LiveExperiment
from recsys_pipeline.study.sources import Log
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.wording import reading as wording
from recsys_pipeline.verdict.wording.online import fault_sentences

CHECKS = {
    "split_as_planned": "Each experiment's arms have the sizes that its shares give, but for chance.",
    "users_in_one_arm": "Hardly any user was seen in two arms. Those who were are left out.",
}
MOST_IN_TWO_ARMS = 0.01
MOST_CHARTED_DAYS = 60
DAILY_COLUMNS = [
    "experiment",
    "day",
    "variant",
    "control",
    "outcome",
    "users",
    "lift",
    "low",
    "high",
    "finding",
    "valid",
]


class _Read(NamedTuple):
    facts: ExperimentFacts
    readings: list[Reading] = []
    counts: Counts = Counts()


@stage(
    experiment_results,
    "verdict",
    inputs=[sessions, items, users, exposure_files, variants, search],
    checks=CHECKS,
    only_warns=True,
)
def build_experiment_results(context: Context, key: str) -> Output[AllExperimentFacts]:
    """Each experiment's arms on conversion, events and revenue per user, day by day. Nothing is fitted for it."""
    study, known = context.study, every_variant(context)
    output, read = Output[AllExperimentFacts](), {}
    for planned in sorted(study.experiments, key=lambda planned: study.log.moment(planned.start)):
        read[planned.name] = _read(context, planned, arms_of(context, planned, known), output.warnings)
    for first, second in combinations(study.experiments, 2):
        if _overlap(first, second, study.log):
            read[second.name].facts.notes.append(wording.overlap(first.name, second.name))
    latest = [_as_of(name, one.facts, one.readings[-1]) for name, one in read.items() if one.readings]
    output.facts = AllExperimentFacts(experiments={name: one.facts for name, one in read.items()})
    output.tables["_arms"] = arms_table(latest)
    if days := [rows for name, one in read.items() for rows in _daily_rows(name, one)]:
        output.tables["experiment_days"] = pd.concat(days, ignore_index=True)
    output.checks = [_check_split(latest), _check_one_arm(latest, {name: one.counts for name, one in read.items()})]
    return output


def _read(context: Context, planned: LiveExperiment, arms: Sequence[Variant], warnings: list[str]) -> _Read:
    log, span, ids = context.study.log, span_of(context, planned), [arm.id for arm in arms]
    closing = closing_time(planned, log)
    left = max(0, math.ceil((closing - max(span.read_until, span.start)) / DAY - CLOCK_CHANGE)) if closing else None
    facts = ExperimentFacts(
        outcome=CREDIT if planned.is_interleaved else planned.outcome,
        split=dict(zip(ids, planned.arms.values(), strict=True)),
        control=control_of(context, arms).id,
        progress=Progress(span.start.date(), span.days, left),
    )
    if not span.days:
        if problem := assignment_problem(context, planned, arms):
            warnings.append(f"The {problem} Export it again before it begins.")
        return _Read(facts)
    note_first_reading(context, planned, arms)
    refuse_another_assignment(context, planned, arms)
    with connect() as db:
        if lacking := _define_views(db, context, planned, span):
            warnings.append(lacking)
            return _Read(facts)
        try:
            cohort, counts = read_cohort(db, planned, span)
        except UserError as error:
            raise UserError(f"{context.study_path}: experiment '{planned.name}': {error}") from None
    days = np.unique(np.linspace(0, span.days - 1, min(span.days, MOST_CHARTED_DAYS)).round().astype(int)).tolist()
    days[-1] = span.days - 1
    if planned.is_interleaved:
        readings = list(interleaved_readings(cohort, len(ids), days, planned.outcome, ids.index(facts.control)))
    else:
        readings = list(split_readings(cohort, len(ids), days, planned.outcome))
    facts.unclaimed = readings[-1].unclaimed
    facts.notes += wording.how_it_was_read(planned, readings[-1], cohort, counts)
    warnings += wording.doubts(planned, cohort, counts)
    return _Read(facts, readings, counts)


def _define_views(db: Connection, context: Context, planned: LiveExperiment, span: Span) -> str | None:
    """Those that `read_cohort` reads. Gives a warning where something that it needs has not arrived."""
    study = context.study
    weeks = context.partitions_before((span.read_until + DAY).date().isoformat(), None) or context.partitions_before(
        None, 1
    )
    events = parquet([path for week in weeks for path in context.read(sessions, week).paths("events")])
    amounts = ["revenue"] if study.log.columns.revenue else []
    if study.items and study.items.columns.price:
        events += (
            f" LEFT JOIN (SELECT item_id, price FROM {parquet(context.read(items).paths('items'))}) USING (item_id)"
        )
        amounts.append("price")
    revenue = f", coalesce({', '.join(amounts)}) AS revenue" if amounts else ""
    is_outcome = outcome_sql(study.relevance, study.split)
    db.execute(f"CREATE VIEW log AS SELECT time, user_id, item_id, {is_outcome} AS is_outcome {revenue} FROM {events}")
    db.register("listed", (context.read(users).table("users") if study.users else NO_USERS).select(["user_id"]))
    if planned.exposures:
        if not (exposures := exposures_sql(context, planned)):
            return wording.no_exposures(planned)
        db.execute(f"CREATE VIEW exposures AS FROM {exposures}")
    if planned.is_interleaved and not planned.logs_its_arms:
        if not (drafts := sorted(load_launch(context, planned).drafts.items())):
            return wording.no_draft(planned)
        # Lists count from the end of the log that they were made from, until the next export's do.
        ends = [*(literal(since) for since, _ in drafts[1:]), "NULL::TIMESTAMPTZ"]
        selects = [
            f"SELECT *, {literal(since)} AS since, {until} AS until FROM {parquet([context.path(file)])}"
            for (since, file), until in zip(drafts, ends, strict=True)
        ]
        db.execute(f"CREATE VIEW drafts AS {' UNION ALL '.join(selects)}")
    return None


def _as_of(name: str, facts: ExperimentFacts, reading: Reading) -> Experiment:
    period = {arm: found for arm, found in zip(facts.split, reading.arms, strict=True) if found}
    return as_experiment(name, facts, [period] if period else [])


def _daily_rows(name: str, read: _Read) -> Iterator[pd.DataFrame]:
    for reading in read.readings:
        experiment = _as_of(name, read.facts, reading)
        rows = [row for row in read_out([experiment], None).rows(experiment) if row.outcome == experiment.outcome]
        if rows:
            yield rows_table(rows).assign(day=read.facts.progress.start + DAY * reading.day)[DAILY_COLUMNS]


def _overlap(first: LiveExperiment, second: LiveExperiment, log: Log) -> bool:
    return all(
        not one.end or log.moment(other.start) < log.moment(one.end)
        for one, other in ((first, second), (second, first))
    )


def _check_split(experiments: Sequence[Experiment]) -> Check:
    faults = list(fault_sentences(read_out(experiments, None)))
    figures = {f"users in {arm} ({one.name})": count for one in experiments for arm, count in one.users.items()}
    message = " ".join(faults) or "The arms have their planned sizes."
    return Check(name="split_as_planned", passed=not faults, blocking=False, message=message, figures=figures)


def _check_one_arm(experiments: Sequence[Experiment], counts: Mapping[str, Counts]) -> Check:
    found = {one.name: (counts[one.name].in_two_arms, sum(one.users.values())) for one in experiments}
    many = [
        wording.in_two_arms(name, both)
        for name, (both, rest) in found.items()
        if both > MOST_IN_TWO_ARMS * (both + rest)
    ]
    return Check(
        name="users_in_one_arm",
        passed=not many,
        blocking=False,
        message=" ".join(many) or f"Users who were seen in two arms: {sum(both for both, _ in found.values()):,}.",
        figures={f"users in two arms ({name})": both for name, (both, _) in found.items()},
    )
