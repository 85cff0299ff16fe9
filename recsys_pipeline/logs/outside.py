"""Lists and tests that were made elsewhere, read from files whose columns go by their usual names."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.reader import find_files, open_table
from recsys_pipeline.sql import arrow, connect
from recsys_pipeline.study.sources import Source

USUAL_NAMES = {
    "query_id": ("query_id", "user_id"),
    "variant": ("variant", "model"),
    "value": ("value", "weight", "rating"),
}
NUMBERS = ("rank", "score", "value", "k", "iqr_coef", "weight", "users", "conversions")
MAY_BE_BLANK = ("categories", "value", "k", "iqr_coef", "weight")


def usual_names(role: str) -> tuple[str, ...]:
    """The first that a table has is taken."""
    return USUAL_NAMES.get(role, (role,))


def read_outside(path: str, required: Sequence[str], optional: Sequence[str] = ()) -> pa.Table:
    """These columns of a file, folder or glob. With no table to hold bad rows, the first is an error."""
    source = Source(path=(path,))
    expected = [name for role in (*required, *optional) for name in usual_names(role)]
    tables = []
    with connect() as db:
        for file in find_files(source):
            with open_table(db, file, source, expected) as table:
                found = {role: table.find(usual_names(role)) for role in (*required, *optional)}
                found |= {"score": None} if found.get("rank") else {}
                texts = {
                    role: table.column(name or role.replace("query", "user"))
                    for role, name in found.items()
                    if name or role in required
                }
                values = {role: table.number(text) if role in NUMBERS else text for role, text in texts.items()}
                columns = ", ".join(f"{sql} AS {role}" for role, sql in values.items())
                db.execute(f"""CREATE OR REPLACE TABLE given AS
                    SELECT {columns}, _row, coalesce(_shape, {_fault_sql(texts, values)}) AS _fault FROM source""")
                for row in table.rejected(db, "given", limit=1).to_pylist():
                    raise UserError(f"{file} line {row['line']}: {row['reason']}. Mend or remove that row.")
            tables.append(arrow(db, "SELECT * EXCLUDE (_row, _fault) FROM given"))
    if len({table.schema for table in tables}) > 1:
        raise UserError(f"{path}: its files differ in their columns. Give them all the same.")
    return pa.concat_tables(tables)


def _fault_sql(texts: Mapping[str, str], values: Mapping[str, str]) -> str:
    cases = [f"WHEN {text} IS NULL THEN 'no {role}'" for role, text in texts.items() if role not in MAY_BE_BLANK]
    cases += [
        f"WHEN {texts[role]} NOT NULL AND coalesce(isnan({sql}), true) THEN {texts[role]} || ' is not a plain number'"
        for role, sql in values.items()
        if role in NUMBERS
    ]
    if "item_id" in texts:
        cases.append(f"WHEN lower({texts['item_id']}) = 'item_id' THEN 'the header is repeated'")
    return f"CASE {' '.join(cases)} END"
