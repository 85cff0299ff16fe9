"""A fold's impressions, which rankers learn from and score. Every event with an item is one, and positives are 1."""

from collections.abc import Iterator, Sequence

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.sql import Connection, identifier, literal

TRAIN = "train"
EARLIER_RANDOM = "earlier_random"  # random exposure before the test, which does not train unless asked to
SIDES = ("user", "item", "context")


def impression_queries(db: Connection, window: Window, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Reads the tables of `cut_fold`, and `user_features`.

    `_impressions` is all that a ranker sees: `part` (or the test's name), codes, time, features named `<side>:<name>`,
    and labels where it may learn from them. `_labels` has every label, in the same order.
    """
    context = [name for name in _extras(db, "log") if name not in labels]
    features = [
        f"{table}.{identifier('extra_' + name)} AS {identifier(f'{side}:{name}')}"
        for side, table, names in (
            ("user", "user_features", _extras(db, "user_features")),
            ("item", "catalogue", _extras(db, "catalogue")),
            ("context", "shown", context),
        )
        for name in names
    ]
    further = [
        f"if(learnt, coalesce(TRY_CAST({identifier('extra_' + name)} AS DOUBLE) > 0, false), NULL)"
        f" AS {identifier('label:' + name)}"
        for name in labels
    ]
    before = f"time < {literal(window.start)}" if window.start else "false"
    db.execute(f"""
        CREATE TABLE impressions AS
        WITH shown AS (
            SELECT '{TRAIN}' AS part, * FROM train
            UNION ALL BY NAME SELECT '{EARLIER_RANDOM}' AS part, *
            FROM (FROM past UNION ALL BY NAME FROM test_log EXCEPT ALL FROM (FROM train UNION ALL BY NAME
                  (FROM test_log LIMIT 0))) WHERE exposure = 'random' AND {before}
            UNION ALL BY NAME SELECT exposure AS part, * FROM later
            WHERE exposure != 'dense' AND query_id IN (SELECT query_id FROM requests)
        )
        SELECT part, user_id, coalesce(users.code, -1) AS user, time, coalesce(catalogue.code, -1) AS item,
            {", ".join(['categories[1] AS "item:category"', *features])},
            part IN ('{TRAIN}', '{EARLIER_RANDOM}') AS learnt, {", ".join(["weight > 0 AS label", *further])}
        FROM shown LEFT JOIN users USING (user_id) LEFT JOIN catalogue USING (item_id)
            LEFT JOIN user_features USING (user_id)
        WHERE item_id IS NOT NULL""")
    ordered = "(FROM impressions ORDER BY ALL)"
    yield "_impressions", f"SELECT * EXCLUDE (learnt) REPLACE (if(learnt, label, NULL) AS label) FROM {ordered}"
    yield "_labels", f"SELECT part, user_id, item, label FROM {ordered} WHERE part != '{TRAIN}'"


def _extras(db: Connection, table: str) -> list[str]:
    return [name.removeprefix("extra_") for name in db.table(table).columns if name.startswith("extra_")]
