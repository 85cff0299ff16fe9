"""The item table and the user table."""

from collections.abc import Callable, Mapping

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.reader import TextTable, open_table
from recsys_pipeline.sql import Connection, arrow, identifier, scalar
from recsys_pipeline.study.sources import Items, Source, Users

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


def categories_sql(text: str) -> str:
    """`a|b` or `[a, b]` as a sorted list."""
    return f"""list_sort(list_distinct([nullif(trim(name, ' ''"'), '') FOR name IN
        CASE WHEN {text} LIKE '[%]' THEN string_split({text}[2:-2], ',') ELSE string_split({text}, '|') END]))"""


def read_items(db: Connection, files: Mapping[str, str], items: Items) -> tuple[pa.Table, pa.Table]:
    """One row per item, and the rejected rows. `files` gives each file's local path."""

    def fault(table: TextTable, source: Items) -> str:
        vector = table.column(source.columns.vector)
        broken = f"{vector} IS NOT NULL AND TRY_CAST({vector} AS FLOAT[]) IS NULL"
        return f"CASE WHEN {broken} THEN 'the vector is not written as [0.1, -0.2]' END"

    rejected = _gather(db, files, items, "item", fault)
    db.execute(f"""CREATE OR REPLACE TABLE typed AS SELECT * REPLACE (
        {categories_sql("categories")} AS categories, nullif(vector::FLOAT[], []) AS vector) FROM merged""")
    if len(lengths := scalar(db, "SELECT list(DISTINCT len(vector)) FILTER (vector NOT NULL) FROM typed") or []) > 1:
        raise UserError(f"{next(iter(files))}: vectors have the lengths {sorted(lengths)}. Give all one length.")
    return arrow(db, "FROM typed ORDER BY item_id"), rejected


def read_users(db: Connection, files: Mapping[str, str], users: Users) -> tuple[pa.Table, pa.Table]:
    rejected = _gather(db, files, users, "user", lambda table, source: "NULL")
    return arrow(db, "FROM merged ORDER BY user_id"), rejected


def _gather(db: Connection, files: Mapping[str, str], source: Source, role: str, fault: Callable[..., str]) -> pa.Table:
    """Define `merged`. Where an id has several rows, each column takes its most frequent value."""
    rejected = []
    for number, (name, path) in enumerate(files.items()):
        own = source.for_file(name)
        with open_table(db, path, own, own.named_columns, name) as table:
            roles = own.roles
            key = table.column(roles.pop(role))
            columns = "".join(f", {table.column(column)} AS {other}" for other, column in roles.items())
            db.execute(f"""
                {"INSERT INTO listed" if number else "CREATE OR REPLACE TABLE listed AS"}
                SELECT {number} AS _file, _row, {key} AS {role}_id {columns} {table.extras(own)},
                    coalesce(_shape, CASE WHEN {key} IS NULL THEN 'no {role} id' END, {fault(table, own)}) AS _fault
                FROM source WHERE _wanted""")
            rejected.append(table.rejected(db, f"(FROM listed WHERE _file = {number})"))
    others = map(identifier, db.table("listed").columns[3:-1])
    modes = "".join(f", mode({column} ORDER BY {column}) AS {column}" for column in others)
    db.execute(f"CREATE OR REPLACE VIEW merged AS SELECT {role}_id {modes} FROM listed WHERE _fault IS NULL GROUP BY 1")
    return pa.concat_tables(rejected)
