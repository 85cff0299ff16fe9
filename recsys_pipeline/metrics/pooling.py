"""Several folds' rows of the `metrics` table as one value each."""

import pandas as pd
import pyarrow as pa

from recsys_pipeline.sql import arrow, reader

LABELS = ("variant", "test", "view", "metric", "k", "iqr_coef", "level")
SUMMARIES = {
    # Rounded, because the order of a sum decides its last digits.
    "value": "round(sum(value * weight) / sum(weight), 13)",
    "test_share": "round(avg(test_share), 13)",
    "queries": "sum(queries)::BIGINT",
}


def pool_folds(rows: pa.Table) -> pd.DataFrame:
    """Each fold counts by its `weight`, the metric's denominator. `folds` says how many stand behind a value.

    >>> rows = pa.table({"variant": ["a", "a"], "value": [0.1, 0.4], "weight": [2.0, 1.0]})
    >>> pool_folds(rows).to_dict("records")
    [{'variant': 'a', 'value': 0.2, 'folds': 2}]
    """
    labels = [name for name in LABELS if name in rows.column_names]
    summaries = [f"{sql} AS {name}" for name, sql in SUMMARIES.items() if name in rows.column_names]
    with reader() as db:
        db.register("by_fold", rows)
        columns = ", ".join([*labels, *summaries, "count(*) AS folds"])
        return arrow(db, f"SELECT {columns} FROM by_fold GROUP BY ALL ORDER BY ALL").to_pandas()
