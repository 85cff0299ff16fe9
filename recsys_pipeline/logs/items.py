"""The item table and the user table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.nesting import list_sql
from recsys_pipeline.logs.reader import RowCount, TextTable, open_table
from recsys_pipeline.logs.times import time_sql
from recsys_pipeline.sql import Connection, arrow, identifier, literal, row, scalar
from recsys_pipeline.study.sources import Items, Source, Users

QUOTED_ELEMENT = r"""[\[,]\s*['"]"""
AVAILABILITY = ("available_from", "available_until")
BAD_VECTOR = "the vector is not written as [0.1, -0.2]"
BAD_DATE = " is no date. Write it as 2024-03-04, or convert it with `derive`"
NO_ITEMS = pa.schema(
    [
        ("item_id", pa.string()),
        ("title", pa.string()),
        ("text", pa.string()),
        ("categories", pa.list_(pa.string())),
        ("vector", pa.list_(pa.float32())),
    ]
).empty_table()
NO_USERS = pa.schema([("user_id", pa.string())]).empty_table()

TableSql: TypeAlias = Callable[[TextTable], str]


@dataclass(frozen=True)
class Listing:
    """An item or user table."""

    rows: pa.Table  # one for each id
    rejected: pa.Table
    counts: list[RowCount]


def categories_sql(text: str) -> str:
    """`a|b`, `[a, b]` or `["a, b", "c"]` as a sorted list."""
    return f"list_sort(list_distinct({_written_categories_sql(text)}))"


def _written_categories_sql(text: str) -> str:
    is_quoted = f"regexp_matches({text}, {literal(QUOTED_ELEMENT)})"
    names = f"""CASE WHEN {text} NOT LIKE '[%]' THEN string_split({text}, '|')
        WHEN json_valid({text}) AND {text} LIKE '[[%' THEN json_extract_string({text}, '$[*][*]')
        WHEN {is_quoted} THEN {list_sql(text)} ELSE string_split({text}[2:-2], ',') END"""
    return f"[trim(name) FOR name IN {names} IF trim(name) != '']"


def read_items(db: Connection, files: Mapping[str, str], items: Items) -> Listing:
    """`files` gives each file's local path. The rules add the columns `eligible` and `periods`."""

    def faults(table: TextTable) -> str:
        vector = table.role("vector", table.source.roles["vector"])
        cases = f"WHEN {vector} NOT NULL AND TRY_CAST({vector} AS FLOAT[]) IS NULL THEN {literal(BAD_VECTOR)}"
        price = table.role("price", table.source.roles["price"])
        cases += f""" WHEN {price} NOT NULL AND NOT coalesce(isfinite(TRY_CAST({price} AS DOUBLE)), false)
            THEN {price} || ' is not a plain number'"""
        for role in AVAILABILITY:
            if column := table.source.roles[role]:
                text = table.role(role, column)
                cases += f" WHEN {text} NOT NULL AND {time_sql(text, None)} IS NULL THEN {text} || {literal(BAD_DATE)}"
        return cases

    def eligible(table: TextTable) -> str:
        assert isinstance(table.source, Items)
        return f", coalesce(({table.source.eligible})::BOOLEAN, false) AS eligible" if items.eligible else ""

    rejected, counts = _gather(db, files, items, "item", faults, eligible)
    first_category = f", {_written_categories_sql('merged.categories')}[1] AS category"
    db.execute(f"""CREATE OR REPLACE TABLE typed AS SELECT * EXCLUDE (price, {", ".join(AVAILABILITY)}) REPLACE (
        {categories_sql("categories")} AS categories, nullif(vector::FLOAT[], []) AS vector)
        {", price::DOUBLE AS price" if items.columns.price else ""}
        {first_category if items.columns.categories else ""} FROM merged""")
    if len(lengths := scalar(db, "SELECT list(DISTINCT len(vector)) FILTER (vector NOT NULL) FROM typed") or []) > 1:
        raise UserError(f"{next(iter(files))}: vectors have the lengths {sorted(lengths)}. Give all one length.")
    since, until = (time_sql(role, None) for role in AVAILABILITY)
    periods = f"""JOIN (
        SELECT item_id, list_sort(list(DISTINCT {{'since': {since}, 'until': {until}}})) AS periods
        FROM listed WHERE _wanted AND _fault IS NULL GROUP BY item_id) USING (item_id)"""
    return Listing(
        arrow(db, f"FROM typed {periods if items.has_availability else ''} ORDER BY item_id"), rejected, counts
    )


def read_users(db: Connection, files: Mapping[str, str], users: Users) -> Listing:
    rejected, counts = _gather(db, files, users, "user", lambda table: "", lambda table: "")
    return Listing(arrow(db, "FROM merged ORDER BY user_id"), rejected, counts)


def _gather(
    db: Connection, files: Mapping[str, str], source: Source, key_role: str, fault: TableSql, further: TableSql
) -> tuple[pa.Table, list[RowCount]]:
    """Define `merged`. Where an id has several rows, each column takes its most frequent value.

    `fault` gives further WHEN clauses that reject a row, and `further` more columns.
    """
    rejected, counts = [], []
    for number, (name, path) in enumerate(files.items()):
        settings = source.for_file(name)
        with open_table(db, path, settings, settings.named_columns, name) as table:
            roles = settings.roles
            key_column = roles.pop(key_role)
            key = table.column(key_column)
            columns = "".join(f", {table.role(role, column)} AS {role}" for role, column in roles.items())
            db.execute(f"""
                {"INSERT INTO listed" if number else "CREATE OR REPLACE TABLE listed AS"}
                SELECT {number} AS _file, _row, _wanted AND NOT {table.is_placeholder(key_role, key_column)} AS _wanted,
                    CASE WHEN _shape NOT NULL THEN _shape WHEN {key} IS NULL THEN 'no {key_role} id'
                        {table.id_fault(key_column, key)} {fault(table)} END AS _fault,
                    {key} AS {key_role}_id {columns} {table.extras()} {further(table)}
                FROM source""")
            rejected.append(table.rejected(db, f"(FROM listed WHERE _file = {number} AND _wanted)"))
        rows, left_out = row(db, f"SELECT count(*), count(*) FILTER (NOT _wanted) FROM listed WHERE _file = {number}")
        counts.append(RowCount(table.path, rows - left_out - len(rejected[-1]), len(rejected[-1]), left_out))
    _merge(db, f"{key_role}_id", [identifier(column) for column in db.table("listed").columns[5:]])
    return pa.concat_tables(rejected), counts


def _merge(db: Connection, key: str, columns: Sequence[str]) -> None:
    """Of values that are equally frequent, the lowest wins. DuckDB's own `mode` cannot spill to disk."""
    most_frequent = "".join(
        f""" LEFT JOIN (
            SELECT {key}, arg_min({column}, (-_times, {column})) AS {column} FROM (
                SELECT {key}, {column}, count(*) AS _times FROM accepted SEMI JOIN repeated USING ({key})
                WHERE {column} NOT NULL GROUP BY ALL
            ) GROUP BY {key}
        ) USING ({key})"""
        for column in columns
    )
    db.execute(f"""
        CREATE OR REPLACE VIEW accepted AS
        SELECT {", ".join([key, *columns])} FROM listed WHERE _wanted AND _fault IS NULL;
        CREATE OR REPLACE TABLE repeated AS SELECT {key} FROM accepted GROUP BY {key} HAVING count(*) > 1;
        CREATE OR REPLACE TABLE agreed AS FROM repeated {most_frequent};
        CREATE OR REPLACE VIEW merged AS FROM accepted ANTI JOIN repeated USING ({key}) UNION ALL FROM agreed""")
