"""Whether the ids of the user's tables join, and whether they are real ids."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import PurePath

import pyarrow as pa

from recsys_pipeline.arrays import Ids, positions
from recsys_pipeline.logs.ids import NEVER, Join, check_join, rival_spellings, rival_words, suspect_ids, suspect_warning
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.sources import IDS, further_tests, id_joins, items, log_files, users
from recsys_pipeline.sql import Connection, arrow, connect, parquet

LOG = "the log"
FILES_CHECKED = 3  # of the log's files, those that join the others worst
# What is left of an id when each number becomes 9 and each other word a, as in a_9.
SHAPE = "regexp_replace(regexp_replace(id, '[0-9]+', '9', 'g'), '[a-zA-Z9]*[a-zA-Z][a-zA-Z9]*', 'a', 'g')"
SCHEMA = pa.schema(
    [*((name, pa.string()) for name in ("role", "source", "other")), ("ids", pa.int64()), ("share", pa.float64())]
)


@stage(id_joins, "logs", inputs=[log_files, items, users, further_tests])
def build_id_joins(context: Context, key: str) -> Output[NoFacts]:
    """The share of each table's ids that another has. Ids that are misspelled or stand for nobody get a warning."""
    owner = "user" if context.study.log.columns.user else "session"
    joins, warnings = list[Join](), list[str]()
    with connect() as db:
        paths = context.read(log_files).paths(IDS)
        db.execute(f"CREATE VIEW ids AS SELECT *, file_index AS place FROM {parquet(paths)}")
        for role in (owner, "item"):
            db.execute(f"""CREATE OR REPLACE TABLE each_id AS
                SELECT id, sum(events)::BIGINT AS events, count(*) > 1 AS is_shared, min(place) AS first_place
                FROM ids WHERE role = '{role}' GROUP BY id""")
            counts = arrow(db, "SELECT id, events FROM each_id ORDER BY id")
            ids = counts["id"].combine_chunks()
            suspects = suspect_ids(ids, counts["events"].to_numpy(), is_owner=role == owner)
            warnings += [suspect_warning(role, suspect, share) for suspect, share in suspects.items()]
            between_files = _joins_between_files(db, role, paths)
            if not any(join.warning for join in between_files) and (rivals := rival_spellings(role, LOG, ids)):
                warnings.append(rivals)
            joins += between_files + _joins_with_tables(context, db, role, ids)
        warnings += _event_warnings(db)
    warnings += [join.warning for join in joins if join.warning]
    return Output({"id_joins": pa.Table.from_pylist([asdict(join) for join in joins], SCHEMA)}, warnings=warnings)


def _event_warnings(db: Connection) -> list[str]:
    """A rule on "buy" would pass over every "BUY"."""
    by_frequency = "SELECT id FROM ids WHERE role = 'event' GROUP BY id ORDER BY sum(events) DESC, id"
    if not (rivals := rival_words(arrow(db, by_frequency)[0].to_pylist())):
        return []
    usual, other = (json.dumps(word, ensure_ascii=False) for word in rivals)
    return [
        f"The log has the event types {usual} and {other}, which count as different. "
        f"If they are the same, add events = {{ {other} = {usual} }} to [log]."
    ]


def _joins_between_files(db: Connection, role: str, paths: Sequence[str]) -> list[Join]:
    """Files are often cut by user or by day, so sharing no id is a fault only where the ids look different too."""
    if len(paths) < 2:
        return []
    worst = db.execute(f"""
        WITH sizes AS (SELECT place, file, count(*) AS size FROM ids WHERE role = '{role}' GROUP BY ALL),
        unshared AS (SELECT first_place AS place, count(*) AS alone FROM each_id WHERE NOT is_shared GROUP BY ALL)
        SELECT place, file FROM sizes LEFT JOIN unshared USING (place)
        ORDER BY coalesce(alone, 0) / size DESC, file DESC LIMIT {FILES_CHECKED}""").fetchall()
    joins = []
    for place, file in worst if len(worst) > 1 else []:
        inside = _distinct(db, f"(FROM {parquet([paths[place]])} WHERE role = '{role}')", "id")
        outside = _distinct(db, f"(FROM each_id WHERE is_shared OR first_place != {place})", "id")
        tables = PurePath(file).name, inside, "the log's other files", outside
        alike = (positions(inside, outside) >= 0).any() or _shapes(db, inside) & _shapes(db, outside)
        joins.append(check_join(role, *tables, poor=NEVER if alike else 0))
        if joins[-1].warning:
            break  # the other files would say the same from their side
    return joins


def _shapes(db: Connection, ids: Ids) -> set[tuple[str]]:
    return set(db.from_arrow(pa.table({"id": ids})).project(SHAPE).distinct().fetchall())


def _joins_with_tables(context: Context, db: Connection, role: str, ids: Ids) -> list[Join]:
    joins, column = [], "item_id" if role == "item" else "user_id"
    listing, name = (items, "items") if role == "item" else (users, "users")
    if listed := context.find(listing):
        joins.append(check_join(role, LOG, ids, f"[{name}]", listed.table(name)[column].combine_chunks()))
    if tested := context.find(further_tests):
        tested_ids = _distinct(db, parquet(tested.paths("test_events")), column)
        joins.append(check_join(role, "[[tests]]", tested_ids, LOG, ids, poor=0.1))
    return joins


def _distinct(db: Connection, rows: str, column: str) -> Ids:
    return arrow(db, f"SELECT DISTINCT {column} FROM {rows} WHERE {column} NOT NULL ORDER BY ALL")[0].combine_chunks()
