"""Files' rows as events, with every other row accounted for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

import numpy as np
import pyarrow as pa

from recsys_pipeline.logs.reader import RowCount, TextTable, open_table
from recsys_pipeline.logs.times import is_plausible_sql, time_fault_sql, time_sql
from recsys_pipeline.sql import Connection, arrow, literal, stream
from recsys_pipeline.study.sources import ID_ROLES, Log

UNTIMED = "all"  # the one partition of a log without times
STRAY = " lies after the end of all other events, as a wrong clock puts it. If it is right, set log.end to a later day"


@dataclass(frozen=True)
class ParsedFile:
    count: RowCount
    events_by_day: dict[date, int]
    rejected: pa.Table  # file, line, reason


def parse_events(db: Connection, path: str, log: Log, name: str) -> ParsedFile:
    """Read one file into the view `file_events`."""
    return parse_together(db, {name: path}, log)[0]


def parse_together(
    db: Connection, files: Mapping[str, str], log: Log, stray_from: date | None = None
) -> list[ParsedFile]:
    """Read files into the view `file_events`, where `_file` is each one's place. All but the last must be small.

    Planning the query that judges the rows takes longer than running it on a small file, so they share one.
    Rows from the day `stray_from` on are rejected, as those of wrong clocks.
    """
    tables, held = list[TextTable](), list[pa.Table]()
    for place, (name, path) in enumerate(files.items()):
        with open_table(db, path, log, log.named_columns, name) as table:
            tables.append(table)
            cells = _cells_sql(table, log, place)
            if len(tables) < len(files):
                held.append(arrow(db, cells))
                continue
            if held:
                db.register("held_cells", pa.concat_tables(held).combine_chunks())
                cells = f"FROM held_cells UNION ALL ({cells})"
            db.execute(f"""CREATE OR REPLACE TABLE parsed AS {_judged_sql(cells, log, stray_from)};
                CREATE OR REPLACE VIEW file_events AS
                SELECT * EXCLUDE (_row, _wanted, _fault) FROM parsed WHERE _wanted AND _fault IS NULL""")
    return _accounts(db, tables)


def _accounts(db: Connection, tables: Sequence[TextTable]) -> list[ParsedFile]:
    """What became of each file's rows."""
    totals = db.execute("""SELECT _file, count(*), count(*) FILTER (NOT _wanted), count(_fault) FILTER (_wanted)
        FROM parsed GROUP BY _file""").fetchall()
    days: list[dict[date, int]] = [{} for _ in tables]
    # Every zone's offset is a whole number of quarter hours, and the calendar is too slow to ask for each row.
    for place, day, events in db.execute("""
        SELECT _file, to_timestamp(quarter * 900)::DATE AS day, sum(events)
        FROM (SELECT _file, floor(epoch_us(time) / 900e6) AS quarter, count(*) AS events FROM file_events GROUP BY ALL)
        WHERE quarter NOT NULL GROUP BY ALL ORDER BY ALL""").fetchall():
        days[place][day] = events
    by_place, parsed = {place: total for place, *total in totals}, []
    no_faults = tables[0].rejected(db, "(FROM parsed LIMIT 0)")
    for place, table in enumerate(tables):
        rows, left_out, faults = by_place.get(place, (0, 0, 0))
        rejected = table.rejected(db, f"(FROM parsed WHERE _wanted AND _file = {place})") if faults else no_faults
        count = RowCount(table.path, rows - left_out - len(rejected), len(rejected), left_out)
        parsed.append(ParsedFile(count, days[place], rejected))
    return parsed


def _cells_sql(table: TextTable, log: Log, place: int) -> str:
    """Each role's cell, with all that depends on how this file is written."""
    roles = log.columns
    texts = ", ".join(f"{table.role(role, column)} AS _{role}" for role, column in log.roles.items())
    # A guest's row that has no session either belongs to nobody. The study has said so, so it is no fault.
    declared = f"{table.is_placeholder('user', roles.user)} OR {table.is_placeholder('session', roles.session)}"
    value, revenue = (table.number(f"_{role}") if log.roles[role] else "NULL" for role in ("value", "revenue"))
    id_faults = " ".join(table.id_fault(log.roles[role], f"_{role}") for role in ID_ROLES)
    return f"""
        SELECT *, {value}::DOUBLE AS _value_number, {revenue}::DOUBLE AS _revenue_number,
            CASE {id_faults} END AS _id_fault, {place}::SMALLINT AS _file
        FROM (SELECT {texts} {table.extras()}, _row, _shape, _wanted, {declared} AS _declared FROM source)"""


def _judged_sql(cells: str, log: Log, stray_from: date | None) -> str:
    """The cells as events, with `_wanted` and `_fault`."""
    roles = log.columns
    renamed = "".join(f"WHEN {literal(theirs)} THEN {literal(ours)} " for theirs, ours in log.events.items())
    in_period = [f"time >= {literal(log.moment(log.start))}"] if log.start else []
    in_period += [f"time < {literal(log.moment(log.end))}"] if log.end else []
    is_stray = f"time >= {literal(log.moment(stray_from))}" if stray_from else "false"
    return f"""
        WITH typed AS (
            SELECT {time_sql("_time", log.time_format, log.timezone == "UTC")} AS time,
                _user AS user_id, _session AS session_id, _item AS item_id,
                {f"CASE _event {renamed} ELSE _event END" if renamed else "_event"} AS event,
                _value_number AS value,
                CASE lower(coalesce(_exposure, 'logged'))
                    WHEN 'logged' THEN 'logged' WHEN '0' THEN 'logged' WHEN 'false' THEN 'logged'
                    WHEN 'random' THEN 'random' WHEN '1' THEN 'random' WHEN 'true' THEN 'random'
                END AS exposure, {"_revenue_number AS revenue," if roles.revenue else ""}
                * EXCLUDE (_user, _session, _item, _event, _exposure, _value_number)
            FROM ({cells})
        )
        SELECT * EXCLUDE (_shape, _wanted, _declared, _id_fault, _time, _value, _revenue, _revenue_number),
            _shape IS NOT NULL OR (_wanted AND coalesce({" AND ".join(in_period) or "true"}, true)
                AND NOT (_declared AND user_id IS NULL AND session_id IS NULL)) AS _wanted,
            CASE
                WHEN _shape IS NOT NULL THEN _shape
                WHEN user_id IS NULL AND session_id IS NULL THEN 'no user or session id'
                WHEN _id_fault IS NOT NULL THEN _id_fault
                WHEN {roles.time is not None} AND _time IS NULL THEN 'no time'
                WHEN _time IS NOT NULL AND NOT coalesce({is_plausible_sql("time")}, false)
                    THEN {time_fault_sql("_time", "time", log.time_format)}
                WHEN {is_stray} THEN _time || {literal(STRAY)}
                WHEN _value IS NOT NULL AND NOT coalesce(isfinite(value), false)
                    THEN _value || ' is not a plain number'
                WHEN _revenue IS NOT NULL AND NOT coalesce(abs(_revenue_number) < 1e18, false)
                    THEN _revenue || ' is not a plain number'
                WHEN exposure IS NULL THEN 'the exposure is neither logged nor random'
            END AS _fault
        FROM typed"""


def id_counts_sql(log: Log, events: str) -> str:
    """_file, role, id and events, for the items, the event types, and the users or else the sessions."""
    owner = "user" if log.columns.user else "session"
    columns = {owner: f"{owner}_id", "item": "item_id", "event": "event"}
    return " UNION ALL ".join(
        f"""SELECT _file, '{role}' AS role, {column} AS id, count(*) AS events FROM {events}
        WHERE {column} NOT NULL GROUP BY _file, id"""
        for role, column in columns.items()
    )


def events_by_week(db: Connection, log: Log) -> Iterator[tuple[tuple[int, str], pa.RecordBatchReader]]:
    """The view `file_events` cut by file and week, in an order that does not depend on the file's."""
    reader = stream(db, "SELECT _file, * EXCLUDE (_file) FROM file_events ORDER BY ALL")
    schema = reader.schema.remove(0)
    for part, pieces in groupby(_cut(reader, log), key=lambda piece: piece[0]):
        yield part, pa.RecordBatchReader.from_batches(schema, (batch for _, batch in pieces))


def _cut(reader: pa.RecordBatchReader, log: Log) -> Iterator[tuple[tuple[int, str], pa.RecordBatch]]:
    for batch in reader:
        while batch.num_rows:
            places, week = batch["_file"].to_numpy(), UNTIMED
            rows = int(np.searchsorted(places, places[0], "right"))
            if log.columns.time:
                day = batch["time"][0].as_py().date()
                monday = day - timedelta(days=day.weekday())
                week, end = monday.isoformat(), log.moment(monday + timedelta(weeks=1)).timestamp() * 1e6
                rows = int(np.searchsorted(batch["time"][:rows].cast(pa.int64()).to_numpy(), int(end)))
            yield (int(places[0]), week), batch.slice(0, rows).drop_columns(["_file"])
            batch = batch.slice(rows)
