"""A query's rows as Parquet files, one for each week. Only the weeks whose rows have changed are fetched again.

The files of one read always hold one result of the query, even of one that gives other rows each time.
"""

import hashlib
import re
import uuid
from collections.abc import Callable, Collection, Iterator
from datetime import date, timedelta
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.databases import ROW_HASHES, Database, label_of, open_database
from recsys_pipeline.logs.names import first_named
from recsys_pipeline.logs.times import FIRST_YEAR, LAST_YEAR
from recsys_pipeline.sql import identifier
from recsys_pipeline.study.sources import Source

TIME_TYPES = r"DATE|TIMESTAMP[\w ]*"

Week: TypeAlias = date | None  # None for the rows without a date


class Part(NamedTuple):
    name: str
    query: str
    version: str  # changes with any of its rows


def query_versions(source: Source, time: str | None) -> dict[str, str]:
    with open_database(source) as database:
        query = _Query(database, source, time)
        if not query.row_hash:
            checksum = _Checksum(query)
            for batch in database.batches(f"SELECT * {query.rows}"):
                checksum.add(batch)
            return {query.label: checksum.version}
        return {part.name: part.version for part in query.parts().values()}


def fetch_query(source: Source, time: str | None, folder: Path, path_of: Callable[[Part], Path]) -> dict[str, str]:
    """Each part's name and file. `time` names the column by which the rows are cut into weeks.

    Rows gather in `folder` until their version, and with it their path, is known.
    """
    with open_database(source) as database:
        query = _Query(database, source, time)
        parts = query.parts() if query.row_hash else {}
        missing = {week: part for week, part in parts.items() if not path_of(part).exists()}
        # Weeks that arrive with other checksums are of another result, which must not be mixed with the stored weeks.
        if len(missing) == len(parts) or (missing and _fetch(query, missing, folder, path_of) != missing):
            parts = _fetch(query, None, folder, path_of)
    if not parts:
        raise UserError(f"{query.label}: it gives no rows. Check `query`.")
    return {part.name: str(path_of(part)) for part in parts.values()}


class _Query:
    """SQL over the rows of the user's query."""

    def __init__(self, database: Database, source: Source, time: str | None) -> None:
        self.database, self.label, self.row_hash = database, label_of(source), ROW_HASHES.get(database.dialect)
        text = (source.query or "").strip().removesuffix(";")
        self.rows = f"FROM (\n{text}\n) q"  # the query may end in a comment
        self.types = database.types(f"SELECT * {self.rows}")
        column = first_named(self.types, [time]) if time and self.row_hash else None
        self._time = identifier(column) if column and re.fullmatch(TIME_TYPES, self.types[column]) else None
        self._is_dated = f"coalesce({self._time} BETWEEN DATE '{FIRST_YEAR}-01-01' AND DATE '{LAST_YEAR}-12-31', false)"
        self._week = "CAST(NULL AS DATE)"
        if self._time:
            self._week = f"CASE WHEN {self._is_dated} THEN CAST(date_trunc('week', {self._time}) AS DATE) END"

    def parts(self) -> dict[Week, Part]:
        """The database sums each week's rows itself."""
        sums = f"SELECT {self._week} AS week, count(*) AS n, sum({self.row_hash}) AS sum {self.rows} GROUP BY 1"
        found = self.database.rows(f"{sums} ORDER BY 1")
        return {row["week"]: self.part(row["week"], self.version(row["n"], int(row["sum"]))) for row in found}

    def part(self, week: Week, version: str) -> Part:
        return Part(f"{self.label}, week of {week}" if week else self.label, self.rows, version)

    def version(self, count: int, total: int) -> str:
        """Types count, since a hash is of what is stored: an ENUM's number, or a time without its zone."""
        return f"{count}/{total % 2**64}/{self.types}"

    def selected(self, weeks: Collection[Week] | None) -> str:
        """The rows of these weeks or of all, a week at a time. The last two columns are its week and a row's hash."""
        rows = f"SELECT *, {self._week} AS recsys_week, {self.row_hash or 0} AS recsys_hash {self.rows}"
        if not self._time:
            return rows
        wanted = " OR ".join(map(self._is_in, weeks)) if weeks else "true"
        return f"{rows} WHERE {wanted} ORDER BY recsys_week"

    def _is_in(self, week: Week) -> str:
        if not week:
            return f"NOT {self._is_dated}"
        return f"({self._time} >= DATE '{week}' AND {self._time} < DATE '{week + timedelta(7)}' AND {self._is_dated})"


class _Checksum:
    """The version of the rows that have arrived. Where the database hashes rows, it is the one that it sums."""

    def __init__(self, query: _Query) -> None:
        self._query, self._count, self._total, self._digest = query, 0, 0, hashlib.sha256()

    def add(self, rows: pa.Table, hashes: pa.ChunkedArray | None = None) -> None:
        self._count += len(rows)
        if self._query.row_hash and hashes is not None:
            self._total += int(hashes.cast(pa.int64()).to_numpy().view(np.uint64).sum())
        else:
            self._digest.update(repr(rows.to_pydict()).encode())

    @property
    def version(self) -> str:
        return self._query.version(self._count, self._total) if self._query.row_hash else self._digest.hexdigest()


def _fetch(
    query: _Query, weeks: Collection[Week] | None, folder: Path, path_of: Callable[[Part], Path]
) -> dict[Week, Part]:
    """With one run of the query. Each file is named by the rows that it really holds."""
    parts, partial = {}, folder / uuid.uuid4().hex / "rows.parquet"
    for week, pieces in groupby(_by_week(query.database.batches(query.selected(weeks))), lambda piece: piece[0]):
        checksum, first = _Checksum(query), next(pieces)
        partial.parent.mkdir(parents=True, exist_ok=True)
        with pq.ParquetWriter(partial, first[1].schema, compression="zstd") as writer:
            for _, rows, hashes in chain([first], pieces):
                writer.write_table(rows)
                checksum.add(rows, hashes)
        parts[week] = query.part(week, checksum.version)
        path_of(parts[week]).parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path_of(parts[week]))
        partial.parent.rmdir()
    return parts


def _by_week(batches: Iterator[pa.Table]) -> Iterator[tuple[Week, pa.Table, pa.ChunkedArray]]:
    for batch in batches:
        rows, weeks, start = batch.select(range(batch.num_columns - 2)), batch.columns[-2].cast(pa.date32()), 0
        runs = pc.run_end_encode(weeks.combine_chunks())
        for week, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            yield week, rows[start:end], batch.columns[-1][start:end]
            start = end
