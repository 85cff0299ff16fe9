"""Lists and tests that were made elsewhere, read from files whose columns go by their usual names."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.logs.ids import rival_words
from recsys_pipeline.logs.reader import TextTable, find_files, open_table, without_empty_parts
from recsys_pipeline.sql import Connection, arrow, connect, identifier, scalar
from recsys_pipeline.study.sources import OutsideTable

SIMILAR = "similar_item_id"  # a file with this column has a list for each item, as `export --similar` writes it
USUAL_NAMES = {
    "query_id": ("query_id", "user_id"),
    SIMILAR: (SIMILAR, "similar_item", "similar_items", "related_item_id", "recommended_item_id"),
    "variant": ("variant", "model"),
    "value": ("value", "weight", "rating", "relevance"),
    "judgement": ("relevance", "label", "value", "weight", "rating"),  # read only to warn of zeros
}
LIST_NAMES = ("recommendations", "recs", "items", "item_ids", "predictions", "prediction", "targets", "labels")
ROLE_KEYS = {"query_id": "user", "item_id": "item", "judgement": "value"}  # as `columns` and `missing` call them
NUMBERS = ("rank", "score", "value", "k", "iqr_coef", "weight")
MAY_BE_BLANK = ("categories", "value", "k", "iqr_coef", "weight", "judgement")
IDS = ("query_id", "item_id")
ALL_OTHERS = "*"  # as an optional role: every column that has no role, as `extra_<column>`


def usual_names(role: str, stated: Mapping[str, str]) -> tuple[str, ...]:
    """The first that a table has is taken. A name in `stated` goes first."""
    name = stated.get(ROLE_KEYS.get(role, role))
    return (*([name] if name else []), *USUAL_NAMES.get(role, (role,)))


def no_column(label: str, role: str, stated: Mapping[str, str], columns: Sequence[str]) -> UserError:
    key = ROLE_KEYS.get(role, role)
    wanted = stated.get(key) or role.replace("query", "user")
    cure = f" `recsys evaluate` takes another name as --column {key}=NAME, and --header." if role in IDS else ""
    return UserError(f"{label}: there is no column '{wanted}'. {suggest(wanted, columns)}{cure}")


def read_outside(table: str | OutsideTable, required: Sequence[str], optional: Sequence[str] = ()) -> pa.Table:
    """These columns of a file, folder or glob. With no table to hold bad rows, the first is an error."""
    source = OutsideTable(path=(table,)) if isinstance(table, str) else table
    files = without_empty_parts({file: file for file in find_files(source)})
    with connect() as db:
        parts = [_read_file(db, file, source.for_file(file), required, optional) for file in files]
    if len({part.schema for part in parts}) > 1:
        raise UserError(f"{source.path[0]}: its files differ in their columns. Give them all the same.")
    rows = pa.concat_tables(parts)
    if {"variant", "item_id"} <= set(rows.column_names) and (
        rivals := rival_words(rows["variant"].unique().to_pylist())
    ):
        raise UserError(
            f"{source.path[0]}: the variants {rivals[0]!r} and {rivals[1]!r} differ only in spelling, so each may "
            "have a part of one variant's lists. Spell them alike, or give them names that differ more."
        )
    return rows


def _read_file(
    db: Connection, file: str, source: OutsideTable, required: Sequence[str], optional: Sequence[str]
) -> pa.Table:
    expected = [name for role in (*required, *optional) for name in usual_names(role, source.columns)]
    # The folders above the path that was given say nothing about its rows.
    below = re.sub(r"[^/]*[*?[].*", "", source.path[0])
    with open_table(db, file, source, expected, below=below) as table:
        if SIMILAR in optional and (similar := table.find(USUAL_NAMES[SIMILAR])):
            source = source.model_copy(update={"columns": {"user": "item_id", "item": similar}})
        if source.unnest or "item_id" not in required or not (lists := _list_columns(db, table, source)):
            return _read_rows(db, table, source, required, optional)
    return _read_file(db, file, source.model_copy(update={"unnest": lists}), required, optional)


def _list_columns(db: Connection, table: TextTable, source: OutsideTable) -> tuple[str, ...]:
    """The column of items, if its cells are lists, and the lists of numbers that run beside it."""

    def holds_lists(column: str | None) -> bool:
        if column is None:
            return False
        text = table.column(column)
        first = f"(FROM source WHERE {text} NOT NULL LIMIT 1)"
        return bool(
            scalar(db, f"SELECT bool_or({table.is_nested(column, text)} AND {text} NOT LIKE '(%') FROM {first}")
        )

    items = table.find([*usual_names("item_id", source.columns), *LIST_NAMES])
    if not holds_lists(items):
        return ()
    beside = [table.find([*usual_names(role, source.columns), f"{role}s"]) for role in ("rank", "score", "value")]
    return tuple(column for column in (items, *beside) if column and holds_lists(column))


def _read_rows(
    db: Connection, table: TextTable, source: OutsideTable, required: Sequence[str], optional: Sequence[str]
) -> pa.Table:
    found = {role: table.find(usual_names(role, source.columns)) for role in (*required, *optional)}
    kept = ["_wanted"]
    if source.unnest:
        found["item_id"] = found["item_id"] or table.find(["item", "id", source.unnest[0]])
        kept.append(f"{table.column(source.unnest[0])} NOT NULL")  # an empty list holds no row, and null is padding
    if found.get("rank"):
        found["score"] = None
    for role in required:
        if not found[role]:
            raise no_column(table.path, role, source.columns, table.columns)
    texts = {role: table.role(ROLE_KEYS.get(role, role), name) for role, name in found.items() if name}
    if source.unnest and "rank" in optional and not {"rank", "score"} & set(texts):
        texts["rank"] = "_place::VARCHAR"
    kept += [f"NOT {table.is_placeholder(ROLE_KEYS[role], found[role])}" for role in IDS if role in texts]
    values = {role: table.number(text) if role in (*NUMBERS, "judgement") else text for role, text in texts.items()}
    faults = [f"WHEN {text} IS NULL THEN 'no {role}'" for role, text in texts.items() if role not in MAY_BE_BLANK]
    faults += [table.id_fault(found[role], texts[role]) for role in IDS if role in texts]
    faults += [
        f"WHEN {texts[role]} NOT NULL AND coalesce(isnan({sql}), true) THEN {texts[role]} || ' is not a plain number'"
        for role, sql in values.items()
        if role in NUMBERS
    ]
    if "item_id" in texts:
        faults.append(f"WHEN lower({texts['item_id']}) = 'item_id' THEN 'the header is repeated'")
    others = [name for name in table.columns if name not in found.values()] if ALL_OTHERS in optional else []
    values |= {identifier(f"extra_{name}"): table.column(name) for name in others}
    db.execute(f"""CREATE OR REPLACE TABLE given AS
        SELECT {", ".join(f"{sql} AS {role}" for role, sql in values.items())}, _row,
            CASE WHEN _shape NOT NULL THEN _shape {" ".join(faults)} END AS _fault
        FROM source WHERE _shape NOT NULL OR {" AND ".join(kept)}""")
    if rejected := table.rejected(db, "given", limit=1).to_pylist():
        raise UserError("{file} line {line}: {reason}. Mend or remove that row.".format(**rejected[0]))
    return arrow(db, "SELECT * EXCLUDE (_row, _fault) FROM given ORDER BY _row")
