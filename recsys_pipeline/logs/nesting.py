"""Cells that hold a list or an object."""

import re
from collections.abc import Sequence

from recsys_pipeline.logs.formats import object_keys, object_values_sql
from recsys_pipeline.logs.names import first_named, is_field_of, same_name
from recsys_pipeline.sql import Connection, identifier, literal

# Brackets alone make no list: `[deleted]` and `{8F3A-11}` are ids.
NESTED = r"""(?s)\[([\d\s.]*|.*[,'"].*)\]|\{(.*[:,].*)?\}|\(.*,.*\)"""
EVERY_FIELD = ".*"  # after a column's name, it asks for the first `MOST_FIELDS` keys of its objects
MOST_FIELDS = 200


def is_nested(text: str) -> bool:
    return re.fullmatch(NESTED, text) is not None


def is_nested_sql(text: str) -> str:
    """Whether text is a list or an object, as JSON, Python or a database writes them."""
    return f"CASE WHEN ord({text}) IN (40, 91, 123) THEN {text} ~ {literal(NESTED)} ELSE false END"


def list_sql(text: str, separator: str | None = None) -> str:
    """A cell's elements as text. A cell that is no list is its one element, unless a separator parts it."""
    # NumPy prints lists without commas.
    with_commas = rf"""CASE WHEN {text} ~ '\[[-+.e\d\s]*\]'
        THEN regexp_replace('[' || trim({text}[2:-2]) || ']', '\s+', ',', 'g')
        ELSE regexp_replace({text}, '''\s+''', ''', ''', 'g') END"""
    parted = f"[{text}]"
    if separator:
        parted = f"list_filter(string_split({text}, {literal(separator)}), lambda part: trim(part) != '')"
    return f"""CASE
        WHEN {text} IS NULL THEN []
        WHEN {text} LIKE '[%]' AND json_valid({text}) THEN json_extract_string({text}, '$[*]')
        WHEN {text} LIKE '[%]' THEN coalesce(TRY_CAST({with_commas} AS VARCHAR[]), [{text}])
        WHEN {text} LIKE '{{%}}' AND NOT contains({text}, ':')
            THEN coalesce(TRY_CAST('[' || {text}[2:-2] || ']' AS VARCHAR[]), [{text}])
        WHEN {text} LIKE '{{%}}' THEN [{text}]
        ELSE {parted} END"""


def fields_sql(db: Connection, rows: str, names: Sequence[str]) -> str:
    """Adds a column for each name that points into an object, such as `properties.time` or `context.user.id`."""
    if not (names := [name for name in names if "." in name]):
        return rows
    columns = db.sql(rows).columns
    unopened = list(columns)
    while unopened:
        column = unopened.pop()
        if not (wanted := [name for name in names if is_field_of(name, column) and not first_named(columns, [name])]):
            continue
        keys = object_keys(db, f"({rows})", identifier(column))
        if column + EVERY_FIELD in wanted:
            wanted += [f"{column}.{key}" for key in keys[:MOST_FIELDS]]
        fields = {
            key: field
            for key in keys
            if any(same_name(name, field := f"{column}.{key}") or is_field_of(name, field) for name in wanted)
            and not first_named(columns, [field])
        }
        values = object_values_sql(identifier(column), list(fields))
        added = [f"{values}[{literal(key)}] AS {identifier(field)}" for key, field in fields.items()]
        rows = f"SELECT {', '.join(['*', *added])} FROM ({rows})"
        columns += fields.values()
        unopened += fields.values()
    return rows


def unnest_sql(db: Connection, rows: str, lists: Sequence[str], separator: str | None) -> str:
    """A row for each element of these columns' lists, which run side by side, with its place as `_place`.

    The keys of an element that is an object become columns. An empty list leaves one row without an element.
    """
    columns = [identifier(name) for name in lists]
    as_lists = ", ".join(f"{list_sql(f'trim({column})', separator)} AS {column}" for column in columns)
    lengths = ", ".join(f"len({column})" for column in columns)
    elements = ", ".join(f"unnest({column}) AS {column}" for column in columns)
    uneven = f"CASE WHEN least({lengths}) < greatest({lengths}) THEN 'its lists differ in length' END"
    db.execute(f"""
        CREATE OR REPLACE TABLE elements AS
        SELECT * REPLACE ({elements}, coalesce(_shape, {uneven}) AS _shape),
            unnest(range(1, greatest({lengths}, 1) + 1)) AS _place
        FROM (SELECT * REPLACE ({as_lists}) FROM ({rows}))""")
    names, inner = db.table("elements").columns, []
    for name in lists:
        keys = object_keys(db, "elements", identifier(name))
        for key in keys:
            alias = f"{name}.{key}" if first_named(names, [key]) else key
            inner.append(f"{object_values_sql(identifier(name), keys)}[{literal(key)}] AS {identifier(alias)}")
            names.append(alias)
    return f"SELECT {', '.join(['*', *inner])} FROM elements"
