"""Who counts in an experiment, and what they did, from the study's log.

It reads the view `log` (time, user_id, item_id, is_outcome and maybe revenue) and the view `listed` (user_id). With
exposures it also reads `exposures` (time, user_id, item_id and variant), and for a draft `drafts` (user_id, item_id,
team, since and until).
"""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Floats
from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.assignment import OUTSIDE, assign
from recsys_pipeline.experiments.interleaving import NOBODY
from recsys_pipeline.experiments.outcomes import EVENTS, REVENUE, Activity, Cohort
from recsys_pipeline.sql import Connection, arrow, literal, literals, scalar
from recsys_pipeline.study.experiments import LiveExperiment

DAY = timedelta(days=1)
CLOCK_CHANGE = 0.05  # of a day. An hour more adds no day
HISTORY = timedelta(weeks=13)  # before the start, for CUPED
PRECISION = 2**13  # amounts are rounded to a multiple of its inverse, so that their sum is the same in any order
AMOUNT = f"round(coalesce(revenue, 0)::DOUBLE * {PRECISION}) / {PRECISION}"
FEWEST_TO_MATCH = 10  # exposed users, of whom it is no chance if none is known


class Span(NamedTuple):
    start: datetime
    end: datetime  # no user enters from here on
    read_until: datetime  # later than `end` while users' horizons are still open

    @property
    def days(self) -> int:
        return max(0, math.ceil((self.read_until - self.start) / DAY - CLOCK_CHANGE))


class Counts(NamedTuple):
    in_two_arms: int = 0
    uncounted: int = 0  # users with an outcome while it ran, who were not known or not exposed
    other_arms: tuple[str, ...] = ()  # that the exposures name


def read_cohort(db: Connection, experiment: LiveExperiment, span: Span) -> tuple[Cohort, Counts]:
    users, counts = _exposed(db, experiment, span) if experiment.exposures else (_known(db, span), Counts())
    ids = users["user_id"].combine_chunks()
    arm = (
        users["arm"].to_numpy() if experiment.logs_its_arms else assign(experiment.name, experiment.arms.values(), ids)
    )
    users = users.select(["user_id", "entered"]).filter(arm != OUTSIDE)
    db.register("outside", pa.table({"user_id": ids.filter(arm == OUTSIDE)}))
    db.register("cohort", users.append_column("user", pa.array(np.arange(len(users), dtype=np.int32))))
    # `entered` is in days since the start.
    counts_from = np.ceil(users["entered"].to_numpy() + (experiment.horizon_days or 1e-9)).astype(int) - 1
    arm = arm[arm != OUTSIDE] * (not experiment.is_interleaved)
    uncounted = f"""SELECT count(DISTINCT user_id) FROM log
        ANTI JOIN cohort USING (user_id) ANTI JOIN outside USING (user_id)
        WHERE is_outcome AND time >= {literal(span.start)} AND time < {literal(span.end)}"""
    cohort = Cohort(arm, counts_from, _before(db, span, len(users)), _activity(db, experiment, span))
    return cohort, counts._replace(uncounted=scalar(db, uncounted))


def _known(db: Connection, span: Span) -> pa.Table:
    """Whether or not they come back: a log of orders holds only those who converted."""
    earlier = f"SELECT user_id FROM log WHERE time < {literal(span.start)} UNION SELECT user_id FROM listed"
    return arrow(db, f"SELECT user_id, 0.0::DOUBLE AS entered FROM ({earlier}) ORDER BY user_id")


def _exposed(db: Connection, experiment: LiveExperiment, span: Span) -> tuple[pa.Table, Counts]:
    """From their first exposure on. A row of an interleaved list names a team, and puts nobody in an arm."""
    names = literals(list(experiment.arms))
    db.execute(f"""CREATE OR REPLACE VIEW shown AS SELECT *, list_position({names}, variant) - 1 AS team FROM exposures
        WHERE time >= {literal(span.start)} AND time < {literal(span.end)}""")
    others = db.execute(
        "SELECT DISTINCT variant FROM shown WHERE team IS NULL AND variant NOT NULL ORDER BY 1"
    ).fetchall()
    arm = "team" if experiment.logs_its_arms and not experiment.is_interleaved else "0"
    users = arrow(
        db,
        f"""SELECT user_id, {_days_sql("min(time)", span)} AS entered, coalesce(min({arm}), {OUTSIDE}) AS arm,
            count(DISTINCT {"variant" if arm == "team" else 0}) > 1 AS is_in_two
        FROM shown GROUP BY user_id ORDER BY user_id""",
    )
    db.register("exposed", users)
    is_known = "user_id IN (SELECT user_id FROM log) OR user_id IN (SELECT user_id FROM listed)"
    if len(users) >= FEWEST_TO_MATCH and not scalar(db, f"SELECT bool_or({is_known}) FROM exposed"):
        theirs, ours = users["user_id"][0].as_py(), scalar(db, "SELECT min(user_id) FROM log")
        raise UserError(
            f"none of its {len(users):,} exposed users is in the log: they look like '{theirs}', and the log's like "
            f"'{ours}'. Name the right column in exposures.columns.user, or respell it with `derive`."
        )
    is_in_two = users["is_in_two"].to_numpy()
    users = users.set_column(2, "arm", pa.array(np.where(is_in_two, OUTSIDE, users["arm"].to_numpy())))
    return users, Counts(int(is_in_two.sum()), other_arms=tuple(name for (name,) in others))


def _before(db: Connection, span: Span, users: int) -> dict[str, Floats]:
    amounts = {EVENTS: "count(*)"} | ({REVENUE: f"sum({AMOUNT})"} if _has_revenue(db) else {})
    rows = arrow(
        db,
        f"""SELECT user, {", ".join(f"{sql} AS {name}" for name, sql in amounts.items())}
        FROM log JOIN cohort USING (user_id)
        WHERE is_outcome AND time >= {literal(span.start - HISTORY)} AND time < {literal(span.start)} GROUP BY user""",
    )
    return {name: np.bincount(rows["user"].to_numpy(), rows[name].to_numpy(), users).astype(float) for name in amounts}


def _activity(db: Connection, experiment: LiveExperiment, span: Span) -> Activity:
    days = _days_sql("time", span)
    columns = {"user": "user", "day": f"least(floor({days}), {span.days - 1})::SMALLINT"}
    columns |= {"revenue": AMOUNT} if _has_revenue(db) else {}
    in_horizon = f"{days} < entered + {experiment.horizon_days}" if experiment.horizon_days else "true"
    rows = f"""(SELECT log.*, user, entered FROM log JOIN cohort USING (user_id) WHERE is_outcome AND {days} >= entered
        AND time >= {literal(span.start)} AND time < {literal(span.read_until)} AND {in_horizon})"""
    if experiment.is_interleaved:
        columns["team"] = f"coalesce(team, {NOBODY})::TINYINT"
        rows = _credited_sql(rows, experiment)
    selected = ", ".join(f'{sql} AS "{name}"' for name, sql in columns.items())
    table = arrow(db, f"SELECT {selected} FROM {rows}")
    return Activity(**{name: table[name].to_numpy() for name in columns})


def _credited_sql(events: str, experiment: LiveExperiment) -> str:
    """The events on listed items, each with the team of the item's latest listing before it."""
    listings = "(SELECT user_id, item_id, team, since, until FROM drafts)"
    if experiment.logs_its_arms:
        listings = """(SELECT user_id, item_id, if(count(DISTINCT team) = 1, min(team), NULL) AS team, time AS since,
            NULL::TIMESTAMPTZ AS until FROM shown GROUP BY user_id, item_id, time)"""
    return f"""(SELECT events.*, team FROM {events} events ASOF JOIN {listings} listings
        ON events.user_id = listings.user_id AND events.item_id = listings.item_id AND events.time >= since
        WHERE until IS NULL OR events.time < until)"""


def _days_sql(time: str, span: Span) -> str:
    return f"((epoch_us({time}) - {round(span.start.timestamp() * 1e6)}) / 86400e6)"


def _has_revenue(db: Connection) -> bool:
    return "revenue" in db.table("log").columns
