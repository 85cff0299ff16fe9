"""One file's rows as events, with every other row accounted for."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

import numpy as np
import pyarrow as pa

from recsys_pipeline.logs.reader import RowCount, open_table
from recsys_pipeline.logs.times import is_plausible_sql, time_fault_sql, time_sql
from recsys_pipeline.sql import Connection, literal, row, stream
from recsys_pipeline.study.sources import ID_ROLES, Log

UNTIMED = "all"  # the one partition of a log without times


@dataclass(frozen=True)
class ParsedFile:
    count: RowCount
    last_day: date | None
    rejected: pa.Table  # file, line, reason


def parse_events(db: Connection, path: str, log: Log, name: str) -> ParsedFile:
    """Read a file into the view `file_events`."""
    roles = log.columns
    renamed = "".join(f"WHEN {literal(theirs)} THEN {literal(ours)} " for theirs, ours in log.events.items())
    in_period = [f"time >= {literal(log.moment(log.start))}"] if log.start else []
    in_period += [f"time < {literal(log.moment(log.end))}"] if log.end else []
    with open_table(db, path, log, log.named_columns, name) as table:
        texts = ", ".join(f"{table.role(role, column)} AS _{role}" for role, column in log.roles.items())
        # A guest's row that has no session either belongs to nobody. The study has said so, so it is no fault.
        declared = f"{table.is_placeholder('user', roles.user)} OR {table.is_placeholder('session', roles.session)}"
        db.execute(f"""
            CREATE OR REPLACE TABLE parsed AS
            WITH texts AS (SELECT {texts} {table.extras()}, _row, _shape, _wanted, {declared} AS _declared FROM source),
            typed AS (
                SELECT {time_sql("_time", log.time_format, log.timezone == "UTC")} AS time,
                    _user AS user_id, _session AS session_id, _item AS item_id,
                    {f"CASE _event {renamed} ELSE _event END" if renamed else "_event"} AS event,
                    {table.number("_value")} AS value,
                    CASE lower(coalesce(_exposure, 'logged'))
                        WHEN 'logged' THEN 'logged' WHEN '0' THEN 'logged' WHEN 'false' THEN 'logged'
                        WHEN 'random' THEN 'random' WHEN '1' THEN 'random' WHEN 'true' THEN 'random'
                    END AS exposure, {f"{table.number('_revenue')} AS revenue," if roles.revenue else ""}
                    * EXCLUDE (_user, _session, _item, _event, _exposure)
                FROM texts
            )
            SELECT * EXCLUDE (_shape, _wanted, _declared, _time, _value, _revenue),
                _shape IS NOT NULL OR (_wanted AND coalesce({" AND ".join(in_period) or "true"}, true)
                    AND NOT (_declared AND user_id IS NULL AND session_id IS NULL)) AS _wanted,
                CASE
                    WHEN _shape IS NOT NULL THEN _shape
                    WHEN user_id IS NULL AND session_id IS NULL THEN 'no user or session id'
                    {" ".join(table.nested_fault(log.roles[role], f"{role}_id") for role in ID_ROLES)}
                    WHEN {roles.time is not None} AND _time IS NULL THEN 'no time'
                    WHEN _time IS NOT NULL AND NOT coalesce({is_plausible_sql("time")}, false)
                        THEN {time_fault_sql("_time", "time", log.time_format)}
                    WHEN _value IS NOT NULL AND NOT coalesce(isfinite(value), false)
                        THEN _value || ' is not a plain number'
                    WHEN _revenue IS NOT NULL AND NOT coalesce(abs({table.number("_revenue")}) < 1e18, false)
                        THEN _revenue || ' is not a plain number'
                    WHEN exposure IS NULL THEN 'the exposure is neither logged nor random'
                END AS _fault
            FROM typed;
            CREATE OR REPLACE VIEW file_events AS
            SELECT * EXCLUDE (_row, _wanted, _fault) FROM parsed WHERE _wanted AND _fault IS NULL""")
        rejected = table.rejected(db, "(FROM parsed WHERE _wanted)")
    rows, left_out, last_day = row(
        db,
        """SELECT count(*), count(*) FILTER (NOT _wanted), (max(time) FILTER (_wanted AND _fault IS NULL))::DATE
        FROM parsed""",
    )
    return ParsedFile(
        RowCount(table.path, rows - left_out - len(rejected), len(rejected), left_out), last_day, rejected
    )


def id_counts_sql(log: Log, events: str) -> str:
    """role, id and events, for the items and for the users or else the sessions."""
    owner = "user" if log.columns.user else "session"
    return " UNION ALL ".join(
        f"""SELECT '{role}' AS role, {role}_id AS id, count(*) AS events FROM {events}
        WHERE {role}_id NOT NULL GROUP BY id"""
        for role in (owner, "item")
    )


def events_by_week(db: Connection, log: Log) -> Iterator[tuple[str, pa.RecordBatchReader]]:
    """The view `file_events` cut into weeks, in an order that does not depend on the file's."""
    reader = stream(db, "FROM file_events ORDER BY ALL")
    if log.columns.time is None:
        yield UNTIMED, reader
        return
    for week, pieces in groupby(_cut_at_weeks(reader, log), key=lambda piece: piece[0]):
        yield week, pa.RecordBatchReader.from_batches(reader.schema, (batch for _, batch in pieces))


def _cut_at_weeks(reader: pa.RecordBatchReader, log: Log) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in reader:
        while batch.num_rows:
            day = batch["time"][0].as_py().date()
            monday = day - timedelta(days=day.weekday())
            end = log.moment(monday + timedelta(weeks=1)).timestamp() * 1e6
            rows = int(np.searchsorted(batch["time"].cast(pa.int64()).to_numpy(), int(end)))
            yield monday.isoformat(), batch.slice(0, rows)
            batch = batch.slice(rows)
