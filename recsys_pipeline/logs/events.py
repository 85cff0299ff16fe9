"""One file's rows as events, with every other row accounted for."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

import numpy as np
import pyarrow as pa

from recsys_pipeline.logs.reader import open_table
from recsys_pipeline.logs.times import time_fault_sql, time_sql
from recsys_pipeline.sql import Connection, literal, row, stream
from recsys_pipeline.study.sources import Log

UNTIMED = "all"  # the one partition of a log without times


@dataclass(frozen=True)
class ParsedFile:
    rows: int
    left_out: int  # by `where`, `start` or `end`, or as duplicates
    last_day: date | None
    rejected: pa.Table  # file, line, reason


def parse_events(db: Connection, path: str, log: Log, name: str) -> ParsedFile:
    """Read a file into the view `file_events`."""
    roles = log.columns
    renamed = "".join(f"WHEN {literal(theirs)} THEN {literal(ours)} " for theirs, ours in log.events.items())
    in_period = [f"time >= {literal(log.moment(log.start))}"] if log.start else []
    in_period += [f"time < {literal(log.moment(log.end))}"] if log.end else []
    with open_table(db, path, log, log.named_columns, name) as table:
        time, event, value = table.column(roles.time), table.column(roles.event), table.column(roles.value)
        db.execute(f"""
            CREATE OR REPLACE TABLE parsed AS
            WITH typed AS (
                SELECT {time_sql(time, log.time_format)} AS time,
                    {table.column(roles.user)} AS user_id, {table.column(roles.session)} AS session_id,
                    {table.column(roles.item)} AS item_id,
                    {f"CASE {event} {renamed} ELSE {event} END" if renamed else event} AS event,
                    {table.number(value)} AS value,
                    CASE lower(coalesce({table.column(roles.exposure)}, 'logged'))
                        WHEN 'logged' THEN 'logged' WHEN '0' THEN 'logged' WHEN 'false' THEN 'logged'
                        WHEN 'random' THEN 'random' WHEN '1' THEN 'random' WHEN 'true' THEN 'random'
                    END AS exposure {table.extras(log)},
                    _row, _shape, _wanted, {time} AS _time, {value} AS _value
                FROM source
            )
            SELECT * EXCLUDE (_shape, _wanted, _time, _value),
                _wanted AND coalesce({" AND ".join(in_period) or "true"}, true) AS _wanted,
                CASE
                    WHEN _shape IS NOT NULL THEN _shape
                    WHEN user_id IS NULL AND session_id IS NULL THEN 'no user or session id'
                    WHEN {roles.time is not None} AND _time IS NULL THEN 'no time'
                    WHEN _time IS NOT NULL AND NOT coalesce(isfinite(time), false)
                        THEN {time_fault_sql("_time", log.time_format)}
                    WHEN _value IS NOT NULL AND NOT coalesce(isfinite(value), false)
                        THEN _value || ' is not a plain number'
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
    return ParsedFile(rows, left_out, last_day, rejected)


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
