"""Finding the user's files, and opening one as a table of text."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import unquote

import duckdb
import pyarrow as pa

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.locations import delta_root, download, is_url, matching_files
from recsys_pipeline.logs.formats import Scan, scan_file
from recsys_pipeline.logs.ids import ROUNDED, ROUNDED_FAULT
from recsys_pipeline.logs.names import first_named, same_name
from recsys_pipeline.logs.nesting import fields_sql, is_nested_sql, unnest_sql
from recsys_pipeline.logs.text import is_empty
from recsys_pipeline.sql import Connection, arrow, identifier, literal, literals
from recsys_pipeline.study.sources import Source

BLANKS = " \t\r\n\u00a0"
BOOKKEEPING = ("_row", "_shape", "_wanted", "_place")
NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
QUOTED_CHARACTERS = 60
# By decimal mark, numbers with marks between their thousands. Their decimals show which mark is which.
GROUPED = {
    mark: rf"-?[1-9]\d?\d?([{other} '\x{{a0}}\x{{202f}}\x{{2019}}]\d{{3}})+[{mark}]\d+" for mark, other in (".,", ",.")
}


def find_files(source: Source) -> list[str]:
    """The files behind paths, folders and globs, each once and in order."""
    found: set[str] = set()
    for location in source.path:
        if not (files := matching_files(location, source.files)):
            named = "" if source.files == ("*",) else f" named {' or '.join(source.files)}"
            raise UserError(f"{location}: no such file{named}. Paths in a study are relative to the study file.")
        found.update(files)
    return sorted(found)


def without_empty_parts(files: Mapping[str, str]) -> dict[str, str]:
    """`files` gives each file's local path. If all are empty they all stay, and reading the first says so."""
    return {name: path for name, path in files.items() if not is_empty(path)} or dict(files)


@dataclass(frozen=True)
class RowCount:
    """What became of a file's rows."""

    file: str
    read: int
    rejected: int
    left_out: int  # by the study's own rules


@dataclass(frozen=True)
class TextTable:
    """A file as the view `source`: its columns as text, `_row`, `_wanted` (by `where`) and `_shape` (a fault)."""

    path: str
    columns: tuple[str, ...]
    source: Source
    scan: Scan

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these columns that the file has."""
        return first_named(self.columns, names)

    def column(self, name: str | None) -> str:
        """SQL for a column's trimmed text, which is null where blank."""
        if name is None:
            return "NULL::VARCHAR"
        if not (found := self.find([name])):
            raise _no_column(self.path, name, self.columns)
        if sum(same_name(other, name) for other in self.scan.header) > 1:
            raise UserError(f"{self.path}: two columns are named '{name}'. Rename one.")
        text = identifier(found)
        # Trimming is slow, and few cells need it.
        ends_blank = " OR ".join(f"suffix({text}, {literal(blank)})" for blank in BLANKS)
        return f"""(CASE WHEN {text} BETWEEN '!' AND '~' AND NOT ({ends_blank}) THEN {text}
            ELSE nullif(trim({text}, {literal(BLANKS)}), '') END)"""

    def is_placeholder(self, role: str, name: str | None) -> str:
        """SQL for whether a cell holds what `missing` declares."""
        placeholders = self.source.placeholders(role)
        return (
            f"coalesce(list_contains({literals(placeholders)}, {self.column(name)}), false)"
            if placeholders
            else "false"
        )

    def role(self, role: str, name: str | None) -> str:
        """As `column`, but null for a placeholder too."""
        if not self.source.placeholders(role):
            return self.column(name)
        return f"CASE WHEN NOT {self.is_placeholder(role, name)} THEN {self.column(name)} END"

    def is_nested(self, name: str, text: str) -> str:
        """SQL for whether a column's text is a list or an object."""
        remade = first_named([*self.source.unnest, *self.source.derive], [name])
        return f"{text} NOT NULL" if first_named(self.scan.nested, [name]) and not remade else is_nested_sql(text)

    def id_fault(self, name: str | None, text: str) -> str:
        """WHEN clauses that keep a list, an object or a rounded number from being taken for an id."""
        if name is None:
            return ""
        cure = f' is a list or an object, and no id. Set `unnest` to "{name}" to read each element as a row'
        cure += f', or name one of its keys as the column, as in "{name}.id"'
        if first_named(self.source.unnest, [name]):
            cure = " is a list or an object, and no id. Name one of its keys as the column, or use `derive`"
        is_rounded = f"CASE WHEN contains({text}, 'E+') THEN {text} ~ {literal(ROUNDED)} END"
        return f"""WHEN {self.is_nested(name, text)} THEN left({text}, {QUOTED_CHARACTERS}) || {literal(cure)}
            WHEN {is_rounded} THEN {text} || {literal(ROUNDED_FAULT)}"""

    def number(self, text: str) -> str:
        """Null where the text is no number. A comma is a decimal mark, unless it might separate thousands."""
        ambiguous = "false" if self.scan.delimiter == ";" else rf"{text} ~ '-?[1-9]\d?\d?,\d{{3}}'"
        grouped = "".join(
            f"WHEN {text} ~ {literal(pattern)} THEN regexp_replace({text}, '[^-0-9{mark}]', '', 'g') "
            for mark, pattern in GROUPED.items()
        )
        return f"""coalesce(TRY_CAST({text} AS DOUBLE),
            CASE WHEN NOT {ambiguous} THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) END,
            TRY_CAST(replace(CASE {grouped} END, ',', '.') AS DOUBLE),
            CASE lower({text}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)"""

    def extras(self) -> str:
        return "".join(f", {self.column(name)} AS {identifier('extra_' + name)}" for name in self.source.extra)

    def rejected(self, db: Connection, rows: str, limit: int | None = None) -> pa.Table:
        """The table `rejected`, for those of `rows` that have a `_fault`."""
        return arrow(
            db,
            f"""SELECT {literal(self.path)} AS file, _row AS line, _fault::VARCHAR AS reason FROM {rows}
            WHERE _fault IS NOT NULL ORDER BY ALL LIMIT {limit or "NULL"}""",
        )


@contextmanager
def open_table(
    db: Connection, path: str, source: Source, expected: Sequence[str], name: str | None = None, below: str = ""
) -> Iterator[TextTable]:
    """In the block, what DuckDB cannot read becomes a message.

    `expected` names help to find the header. Folders named `key=value` become columns, if they lie `below`.
    """
    name = name or path
    shown = delta_root(name) or name
    with tempfile.TemporaryDirectory(prefix="recsys-") as folder:
        scratch = os.path.join(folder, "rows")
        if is_url(path) and not delta_root(path):
            path = download(path, os.path.join(folder, "download-" + PurePath(path).name))
        with _explained(shown, scratch):
            scan = scan_file(db, path, name, source, [*expected, *source.unnest], scratch)
            rows = _with_folder_columns(db, scan.sql, name.removeprefix(below))
            if source.unnest:
                rows = fields_sql(db, rows, source.unnest)
                rows = unnest_sql(db, rows, _found(db, rows, source.unnest, shown), source.separator)
            rows = fields_sql(db, rows, expected)
            if source.derive:
                kept = [column for column in db.sql(rows).columns if not first_named(source.derive, [column])]
                derived = [f"({sql})::VARCHAR AS {identifier(column)}" for column, sql in source.derive.items()]
                rows = f"SELECT {', '.join([*map(identifier, kept), *derived])} FROM ({rows})"
            # A faulty row's cells cannot be trusted, so no rule may leave it out unseen.
            wanted = f"coalesce(({source.where or 'true'}), false)"
            if source.drop_duplicates:
                alike = ", ".join(identifier(column) for column in db.sql(rows).columns if column != "_row")
                wanted = f"{wanted} AND row_number() OVER (PARTITION BY {alike} ORDER BY _row) = 1"
            wanted = f"CASE WHEN _shape IS NOT NULL THEN true ELSE {wanted} END"
            db.execute(f"CREATE OR REPLACE VIEW source AS SELECT *, {wanted} AS _wanted FROM ({rows})")
            columns = tuple(column for column in db.table("source").columns if column not in BOOKKEEPING)
            yield TextTable(shown, columns, source, scan)


def _with_folder_columns(db: Connection, rows: str, path: str) -> str:
    """A column of the file itself goes before a folder's."""
    values = dict(folder.split("=", 1) for folder in PurePath(path).parent.parts if "=" in folder[1:])
    columns = [
        f"nullif({literal(unquote(value))}, '{NO_PARTITION_VALUE}') AS {identifier(unquote(key))}"
        for key, value in values.items()
        if key and not first_named(db.sql(rows).columns, [unquote(key)])
    ]
    return f"SELECT *, {', '.join(columns)} FROM ({rows})" if columns else rows


def _found(db: Connection, rows: str, names: Sequence[str], file: str) -> list[str]:
    columns, found = [column for column in db.sql(rows).columns if column not in BOOKKEEPING], []
    for name in names:
        if not (column := first_named(columns, [name])):
            raise _no_column(file, name, columns)
        found.append(column)
    return found


def _no_column(file: str, name: str, columns: Sequence[str]) -> UserError:
    return UserError(f"{file}: there is no column '{name}'. {suggest(name, columns)}")


@contextmanager
def _explained(name: str, scratch: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        cause = str(error).replace(scratch, name).splitlines()[0][:300]
        cure = " All of a file's columns are text, so write price::DOUBLE > 5." if "VARCHAR" in cause else ""
        raise UserError(f"{name}: {cause}{cure}") from None
