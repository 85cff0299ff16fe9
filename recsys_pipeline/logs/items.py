"""The item table."""

from collections.abc import Sequence

import pyarrow as pa

from recsys_pipeline.logs.reader import open_table
from recsys_pipeline.sql import Connection, arrow
from recsys_pipeline.study.sources import Items

NO_ITEMS = pa.schema(
    [
        ("item_id", pa.string()),
        ("title", pa.string()),
        ("text", pa.string()),
        ("categories", pa.list_(pa.string())),
        ("vector", pa.list_(pa.float32())),
    ]
).empty_table()


def read_items(db: Connection, paths: Sequence[str], items: Items) -> pa.Table:
    """One row per item. Of an item's several rows, the most frequent speaks for it."""
    roles = items.columns
    for number, path in enumerate(paths):
        with open_table(db, path, items) as table:
            db.execute(f"""
                {"INSERT INTO listed" if number else "CREATE OR REPLACE TABLE listed AS"}
                SELECT {table.column(roles.item)} AS item_id, {table.column(roles.title)} AS title,
                    {table.column(roles.text)} AS text, {table.column(roles.categories)} AS categories,
                    {table.column(roles.vector)} AS vector {table.extras(items)}
                FROM source WHERE _wanted""")
    return arrow(
        db,
        r"""
        SELECT * EXCLUDE (times) REPLACE (
            list_sort(list_distinct([nullif(trim(name, ' ''"'), '') FOR name IN
                CASE WHEN categories LIKE '[%]' THEN string_split(categories[2:-2], ',')
                     ELSE string_split(categories, '|') END])) AS categories,
            TRY_CAST(vector AS FLOAT[]) AS vector)
        FROM (SELECT *, count(*) AS times FROM listed WHERE item_id IS NOT NULL GROUP BY ALL)
        QUALIFY row_number() OVER (
            PARTITION BY item_id ORDER BY title IS NULL, times DESC, title, text, categories, vector) = 1
        ORDER BY item_id""",
    )
