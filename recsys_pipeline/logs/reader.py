"""Finding the user's files, and opening one as a table of text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.locations import matching_files
from recsys_pipeline.logs.delimited import Dialect, find_dialect, same_name
from recsys_pipeline.sql import Connection, arrow, identifier, literal
from recsys_pipeline.study.sources import Source

UNREADABLE = {".zip", ".bz2", ".xz", ".7z", ".tar", ".xls", ".xlsx", ".ods", ".pkl", ".pickle"}
BLANKS = " \t\r\n\u00a0"
OWN_COLUMNS = ("_row", "_shape", "_wanted")


def find_files(source: Source) -> list[str]:
    """The files behind paths, folders and globs, each once and in order."""
    found: set[str] = set()
    for location in source.path:
        if not (files := matching_files(location, source.files)):
            named = "" if source.files == ("*",) else f" named {' or '.join(source.files)}"
            raise UserError(f"{location}: no such file{named}. Paths in a study are relative to the study file.")
        found.update(files)
    return sorted(found)


@dataclass(frozen=True)
class TextTable:
    """A file as the view `source`: its columns as text, `_row`, `_wanted` (by `where`) and `_shape` (a fault)."""

    path: str
    columns: tuple[str, ...]
    dialect: Dialect | None

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these columns that the file has."""
        return next((own for name in names for own in self.columns if same_name(own, name)), None)

    def column(self, name: str | None) -> str:
        """SQL for a column's trimmed text, which is null where blank."""
        if name is None:
            return "NULL::VARCHAR"
        if not (own := self.find([name])):
            raise UserError(f"{self.path}: there is no column '{name}'. {suggest(name, self.columns)}")
        if self.dialect and sum(same_name(other, name) for other in self.dialect.header) > 1:
            raise UserError(f"{self.path}: two columns are named '{name}'. Rename one.")
        return f"nullif(trim({identifier(own)}, {literal(BLANKS)}), '')"

    def number(self, text: str) -> str:
        """Null where the text is no number. A comma is a decimal mark, unless it might separate thousands."""
        ambiguous = "false" if self.dialect and self.dialect.delimiter == ";" else rf"{text} ~ '-?[1-9]\d?\d?,\d{{3}}'"
        return f"""coalesce(TRY_CAST({text} AS DOUBLE),
            CASE WHEN NOT {ambiguous} THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) END,
            CASE lower({text}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)"""

    def extras(self, source: Source) -> str:
        return "".join(f", {self.column(name)} AS {identifier('extra_' + name)}" for name in source.extra)

    def rejected(self, db: Connection, rows: str, limit: int | None = None) -> pa.Table:
        """The table `rejected`, for those of `rows` that have a `_fault`."""
        faults = arrow(
            db,
            f"""SELECT {literal(self.path)} AS file, _row AS line, _fault::VARCHAR AS reason FROM {rows}
            WHERE _fault IS NOT NULL ORDER BY ALL LIMIT {limit or "NULL"}""",
        )
        if not self.dialect or not faults.num_rows:
            return faults
        return faults.set_column(1, "line", pa.array(self.dialect.lines(faults["line"].to_pylist()), pa.int64()))


@contextmanager
def open_table(
    db: Connection, path: str, source: Source, expected: Sequence[str], name: str | None = None
) -> Iterator[TextTable]:
    """`expected` names help to find the header. In the block, what DuckDB cannot read becomes a message."""
    name, suffixes = name or path, {suffix.lower() for suffix in Path(path).suffixes}
    if suffixes & UNREADABLE:
        raise UserError(f"{name}: save it as CSV, TSV, Parquet or JSON Lines, which may be compressed as .gz or .zst.")
    file, dialect = literal("".join(f"[{c}]" if c in "*?[" else c for c in path)), None  # DuckDB would glob
    if suffixes & {".parquet", ".pq"}:
        scan = f"read_parquet({file}, hive_partitioning = false)"
    elif suffixes & {".jsonl", ".ndjson", ".json"}:
        # Read as text from the start, or an id that looks like a date or a UUID would be respelled.
        scan = _json_scan(db, file, name)
    else:
        dialect = find_dialect(path, source, expected, name)
    with _explained(name):
        rows = dialect.rows_sql(file) if dialect else _typed_rows_sql(db, scan)
        if source.derive:
            kept = [column for column in db.sql(rows).columns if not any(same_name(column, d) for d in source.derive)]
            derived = [f"({sql})::VARCHAR AS {identifier(column)}" for column, sql in source.derive.items()]
            rows = f"SELECT {', '.join([*map(identifier, kept), *derived])} FROM ({rows})"
        wanted = f"_shape IS NOT NULL OR coalesce(({source.where or 'true'}), false)"
        if source.drop_duplicates:
            alike = ", ".join(identifier(column) for column in db.sql(rows).columns if column != "_row")
            wanted = f"({wanted}) AND row_number() OVER (PARTITION BY {alike} ORDER BY _row) = 1"
        db.execute(f"CREATE OR REPLACE VIEW source AS SELECT *, {wanted} AS _wanted FROM ({rows})")
        yield TextTable(name, tuple(own for own in db.table("source").columns if own not in OWN_COLUMNS), dialect)


def _json_scan(db: Connection, file: str, name: str) -> str:
    with _explained(name):
        keys = db.sql(f"FROM read_json({file}, hive_partitioning = false)").columns
    columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in keys)
    return f"read_json({file}, columns = {{{columns}}}, hive_partitioning = false)"


def _typed_rows_sql(db: Connection, scan: str) -> str:
    """pandas stores whole numbers as floats once one is missing, and 17850.0 is still the id 17850."""
    table = db.sql(f"FROM {scan}")
    columns = [
        f"regexp_replace(nullif({own}::VARCHAR, 'nan'), '\\.0$', '') AS {own}"
        if str(kind) in ("DOUBLE", "FLOAT")
        else f"{own}::VARCHAR AS {own}"
        for own, kind in zip(map(identifier, table.columns), table.types, strict=True)
    ]
    return f"SELECT {', '.join(columns)}, row_number() OVER () AS _row, NULL::VARCHAR AS _shape FROM {scan}"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        lines = [line[:200] for line in str(error).splitlines() if line and not line.startswith("Original Line")]
        cause = " ".join(lines[:2]) if "CSV Error" in lines[0] else lines[0]
        cure = ' Save it as UTF-8, or set encoding = "latin-1" or "utf-16".' if "unicode" in cause.lower() else ""
        raise UserError(f"{name}: {cause}{cure}") from None
