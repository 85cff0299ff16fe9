"""Each file format as SQL for rows of text."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import delta_root
from recsys_pipeline.logs.delimited import write_rows
from recsys_pipeline.logs.delta import copy_delta_table
from recsys_pipeline.logs.dialect import find_dialect
from recsys_pipeline.logs.names import first_named, is_field_of, plain_name
from recsys_pipeline.logs.parquet_text import NESTED_TYPES, instant_columns, json_sql, text_sql
from recsys_pipeline.logs.text import COMPRESSIONS, TextFile, line_starts, lines_of
from recsys_pipeline.logs.workbooks import WORKBOOKS, write_sheet
from recsys_pipeline.sql import Connection, identifier, literal
from recsys_pipeline.study.sources import Source

UNREADABLE = {".zip", ".bz2", ".xz", ".7z", ".tar", ".xls", ".xlsb", ".ods", ".pkl", ".pickle", ".avro", ".orc"}
FIRST_OBJECTS = 1000


@dataclass(frozen=True)
class Scan:
    """A file's columns as text, with `_row` (its line, where the format has lines) and `_shape` (a fault)."""

    sql: str
    delimiter: str | None = None
    header: Sequence[str] = ()  # of a delimited file, which may repeat a name
    nested: Sequence[str] = ()  # columns whose type is a list or an object


def scan_file(db: Connection, path: str, name: str, source: Source, expected: Sequence[str], scratch: str) -> Scan:
    """`scratch` is a path for a working copy, which must last as long as the SQL is used."""
    if delta_root(name):
        copy_delta_table(name, scratch)
        return _scan_parquet(db, scratch, source, expected)
    if source.query:
        return _scan_parquet(db, path, source, expected)
    suffixes = [suffix.lower() for suffix in PurePath(path).suffixes]
    stated = [f".{part}" for part in source.format.split(".")] if source.format else suffixes
    if WORKBOOKS.intersection(stated):
        write_sheet(path, name, source.sheet, copy := f"{scratch}.csv")
        as_written = {"delimiter": ",", "quote": '"', "escape": ""}
        return _scan_delimited(
            TextFile(copy, name, "utf-8", None), source.model_copy(update=as_written), expected, scratch
        )
    if source.sheet:
        raise UserError(
            f"{name}: `sheet` is for an .xlsx workbook, and this is none. Remove it, or put it in `by_file`."
        )
    if UNREADABLE.intersection(stated):
        raise UserError(f"{name}: save it as .xlsx, Parquet, CSV or JSON Lines. The last two may be .gz or .zst.")
    if {".parquet", ".pq"}.intersection(stated):
        return _scan_parquet(db, path, source, expected)
    compression = next((COMPRESSIONS[last] for last in (*stated[-1:], *suffixes[-1:]) if last in COMPRESSIONS), None)
    file = TextFile(path, name, source.encoding, compression)
    if {".jsonl", ".ndjson", ".json"}.intersection(stated):
        return _scan_json(db, file, source, expected, scratch)
    return _scan_delimited(file, source, expected, scratch)


def _file_sql(path: str) -> str:
    return literal("".join(f"[{mark}]" if mark in "*?[" else mark for mark in path))  # DuckDB would glob


def _parquet_sql(path: str) -> str:
    return f"read_parquet({_file_sql(path)}, hive_partitioning = false)"


def _scan_delimited(file: TextFile, source: Source, expected: Sequence[str], scratch: str) -> Scan:
    dialect = find_dialect(file, source, expected)
    names = [name.strip() for name in dialect.header]
    first_places = {plain_name(name): place for place, name in reversed(list(enumerate(names))) if name}
    if not (places := sorted(first_places.values())):
        raise UserError(f"{file.name}: no line names any column. Give the names with `header`.")
    write_rows(file, dialect, source, scratch)
    columns = ", ".join(f"nullif(c{place}, '') AS {identifier(names[place])}" for place in places)
    is_header = " AND ".join(f"c{place} = {literal(dialect.header[place])}" for place in places[-2:])
    everything = ", ".join(f"c{place}" for place in range(len(names)))
    sql = f"""SELECT {columns}, _row, CASE WHEN {is_header} THEN 'the header is repeated' ELSE _shape END AS _shape
        FROM {_parquet_sql(scratch)}
        WHERE CASE WHEN c0 > '!' THEN true ELSE trim(concat(_shape, {everything})) != '' END"""
    return Scan(sql, dialect.delimiter, dialect.header)


def _scan_parquet(db: Connection, path: str, source: Source, expected: Sequence[str]) -> Scan:
    table = db.sql(f"FROM {_parquet_sql(path)}")
    instants, columns, nested = instant_columns(db, _file_sql(path)), [], []
    for name, kind in zip(table.columns, table.types, strict=True):
        is_opened = first_named(source.unnest, [name]) or any(is_field_of(field, name) for field in expected)
        as_text = json_sql if is_opened and kind.id in NESTED_TYPES else text_sql
        columns.append(f"{as_text(identifier(name), name, kind, instants)} AS {identifier(name)}")
        if kind.id in NESTED_TYPES:
            nested.append(name)
    # DuckDB's own column lets it read in parallel, unless one of the file's hides it.
    number = "row_number() OVER ()" if first_named(table.columns, ["file_row_number"]) else "file_row_number + 1"
    numbered = f"{number} AS _row, NULL::VARCHAR AS _shape"
    return Scan(f"SELECT {', '.join(columns)}, {numbered} FROM {_parquet_sql(path)}", nested=nested)


def _scan_json(db: Connection, file: TextFile, source: Source, expected: Sequence[str], scratch: str) -> Scan:
    """Values are read as text from the start, or an id that looks like a date or a UUID would be respelled."""
    objects = _json_objects(file, scratch)
    keys = object_keys(db, f"(FROM {objects} LIMIT {FIRST_OBJECTS})", "_object")
    has_all = all(first_named(keys, [name, name.partition(".")[0]]) for name in expected)
    if source.where or source.derive or source.drop_duplicates or not has_all:
        keys = object_keys(db, objects, "_object")  # a key may first appear anywhere
    if not keys:
        raise UserError(f"{file.name}: it holds no JSON objects. Write one on each line, or name its `format`.")
    columns = ", ".join(f"_values[{literal(key)}] AS {identifier(key)}" for key in keys)
    return Scan(f"""
        SELECT {columns}, _row, CASE WHEN _values IS NULL THEN 'it is not one whole JSON object' END AS _shape
        FROM (SELECT _row, {object_values_sql("_object", keys)} AS _values FROM {objects})""")


def _json_objects(file: TextFile, scratch: str) -> str:
    """A table expression with each object's text as `_object`."""
    start = next((line.strip() for line in file.first_lines(30, 1000) if line.strip()), "")
    if start.startswith("[") or start == "{":  # one array, or objects that are spread over lines
        with open(scratch, "wb") as copy:
            copy.writelines(file.blocks())
        options = f"format = 'auto', maximum_object_size = {min(max(os.path.getsize(scratch), 2**10), 2**24)}"
        objects = f"read_json_objects({_file_sql(scratch)}, {options}, hive_partitioning = false)"
        return f"(SELECT json::VARCHAR AS _object, row_number() OVER () AS _row FROM {objects})"
    schema, line = pa.schema([("_object", pa.large_string()), ("_row", pa.int64())]), 1
    with pq.ParquetWriter(scratch, schema, compression="lz4", use_dictionary=False, write_statistics=False) as writer:
        for block in file.blocks():
            lines = lines_of(block, line_starts(block)).view(pa.large_string())
            writer.write_table(pa.table([lines, np.arange(line, line + len(lines))], schema=schema))
            line += len(lines)
    return rf"(FROM {_parquet_sql(scratch)} WHERE starts_with(_object, '{{') OR regexp_matches(_object, '\S'))"


def object_keys(db: Connection, rows: str, column: str) -> list[str]:
    """The keys of the JSON objects in a column. Of those that differ only in case, SQL can have one."""
    shapes = f"(SELECT try(json_keys({column})) AS keys, min(_row) AS first FROM {rows} GROUP BY keys)"
    keys: dict[str, str] = {}
    for (names,) in db.execute(f"SELECT keys FROM {shapes} WHERE keys NOT NULL ORDER BY first").fetchall():
        for name in filter(None, names):
            keys.setdefault(name.casefold(), name)
    return list(keys.values())


def object_values_sql(column: str, keys: Sequence[str]) -> str:
    """A struct of text, which is null unless the column holds a JSON object."""
    shape = literal(json.dumps(dict.fromkeys(keys, "VARCHAR")))
    return rf"CASE WHEN regexp_matches({column}, '^\s*\{{') THEN try(json_transform({column}, {shape})) END"
