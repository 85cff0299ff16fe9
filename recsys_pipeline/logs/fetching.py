"""A query's rows as Parquet files, one for each week. Only the weeks whose rows have changed are fetched again."""

import hashlib
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.databases import CHECKSUMS, Database, label_of, open_database
from recsys_pipeline.logs.names import first_named
from recsys_pipeline.logs.times import FIRST_YEAR, LAST_YEAR
from recsys_pipeline.sql import identifier
from recsys_pipeline.study.sources import Source


class Part(NamedTuple):
    name: str
    sql: str
    version: str  # changes with any of its rows


def query_versions(source: Source, time: str | None) -> dict[str, str]:
    with open_database(source) as database:
        return {part.name: part.version for part in _parts(database, source, time)}


def fetch_query(source: Source, time: str | None, path_of: Callable[[Part], Path]) -> dict[str, str]:
    """Each part's name and file. `time` names the column by which the rows are cut into weeks."""
    files = {}
    with open_database(source) as database:
        for part in _parts(database, source, time):
            if not (path := path_of(part)).exists():
                _write(database.batches(part.sql), path)
            files[part.name] = str(path)
    return files


def _parts(database: Database, source: Source, time: str | None) -> list[Part]:
    label, query = label_of(source), (source.query or "").strip().removesuffix(";")
    rows = f"FROM (\n{query}\n) q"  # the query may end in a comment
    if not (first := database.rows(f"SELECT * {rows} LIMIT 1")):
        raise UserError(f"{label}: it gives no rows. Check `query`.")
    if not (checksum := CHECKSUMS.get(database.dialect)):
        return [Part(label, f"SELECT * {rows}", _digest(database.batches(f"SELECT * {rows}")))]
    moment, is_dated, week = "NULL", "false", "CAST(NULL AS DATE)"
    if time and (column := first_named(first[0], [time])):
        sample = database.rows(
            f"SELECT {identifier(column)} AS t {rows} WHERE {identifier(column)} IS NOT NULL LIMIT 1"
        )
        if sample and isinstance(sample[0]["t"], date):
            moment = identifier(column)
            is_dated = f"coalesce({moment} BETWEEN DATE '{FIRST_YEAR}-01-01' AND DATE '{LAST_YEAR}-12-31', false)"
            week = f"CASE WHEN {is_dated} THEN CAST(date_trunc('week', {moment}) AS DATE) END"
    parts = []
    for found in database.rows(f"SELECT {week} AS week, count(*) AS n, {checksum} AS sum {rows} GROUP BY 1 ORDER BY 1"):
        name, condition = label, f"NOT {is_dated}"
        if start := found["week"]:
            name = f"{label}, week of {start}"
            condition = f"{moment} >= DATE '{start}' AND {moment} < DATE '{start + timedelta(weeks=1)}' AND {is_dated}"
        parts.append(Part(name, f"SELECT * {rows} WHERE {condition}", f"{found['n']}/{found['sum']}/{list(first[0])}"))
    return parts


def _digest(batches: Iterator[pa.Table]) -> str:
    """For a database that cannot sum its rows itself."""
    digest = hashlib.sha256()
    for batch in batches:
        digest.update(repr(batch.to_pydict()).encode())
    return digest.hexdigest()


def _write(batches: Iterator[pa.Table], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    with pq.ParquetWriter(partial, next(batches).schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_table(batch)
    partial.replace(path)
