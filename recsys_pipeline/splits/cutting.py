"""From a protocol's cut to the tables of a fold. The rules that all protocols share are applied here."""

from collections.abc import Iterator

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.protocols import PROTOCOLS, Protocol
from recsys_pipeline.splits.relevance import target_sql
from recsys_pipeline.splits.rules import allowed_sql, has_rules, removed_targets
from recsys_pipeline.sql import Connection, arrow, literal, row, scalar
from recsys_pipeline.study.split import Split

COUNTS = ("train_events", "queries", "known_queries", "unknown_queries", "targets", "repeat_targets")


def cut_fold(db: Connection, split: Split, window: Window, protocol: Protocol | None = None) -> dict[str, int]:
    """Define the fold's tables and return its counts.

    Reads `log` (see `protocols`), `items`, and `test_log`: the rows of `[[tests]]`, with their kind as exposure.
    """
    further_counts = (protocol or PROTOCOLS[split.protocol])(db, split, window)
    db.execute("CREATE VIEW IF NOT EXISTS context AS SELECT user_id AS query_id, * FROM log LIMIT 0")
    db.execute(f"CREATE VIEW train AS FROM past WHERE exposure = 'logged' OR {split.train_on_random}")
    _code_training(db)
    _add_further_tests(db, window)
    has_anchors = "anchor" in db.table("asked").columns
    anchor = ", (SELECT anchor FROM asked WHERE asked.query_id = wanted.query_id) AS anchor" if has_anchors else ""
    db.execute(f"""
        CREATE TABLE requests AS
        SELECT pool, query_id, user_id, {-1 if has_anchors else "coalesce(code, -1)"} AS user, time {anchor}
        FROM wanted LEFT JOIN users USING (user_id)
        WHERE {split.cold_users == "keep"} OR code IS NOT NULL OR query_id IN (SELECT query_id FROM context);
        CREATE TABLE seen AS
        SELECT DISTINCT query_id, item_id FROM requests JOIN pairs USING (user) JOIN catalogue ON item = code
        WHERE {not split.allows_repeats}
        UNION SELECT query_id, item_id FROM context WHERE {not split.allows_repeats} AND item_id NOT NULL;
        CREATE TABLE positives AS
        SELECT exposure AS test, query_id, item_id, max(value) AS value, min(time) AS time {_revenue_sql(db)}
        FROM judged SEMI JOIN requests USING (query_id) WHERE weight > 0 GROUP BY test, query_id, item_id;
        CREATE TABLE targets AS FROM positives ANTI JOIN seen USING (query_id, item_id);
        CREATE TABLE queries AS
        SELECT DISTINCT query_id, query_id IN (SELECT query_id FROM targets) AS known,
            * EXCLUDE (pool, query_id, user)
        FROM requests""")
    counts = row(
        db,
        """SELECT (SELECT count(*) FROM train), count(*), count(*) FILTER (known), count(*) FILTER (NOT known),
        (SELECT count(*) FROM targets), (SELECT count(*) FROM positives SEMI JOIN seen USING (query_id, item_id))
        FROM queries""",
    )
    return dict(zip(COUNTS, counts, strict=True)) | further_counts | removed_targets(db)


def _revenue_sql(db: Connection) -> str:
    """A further column of the targets: what the log says was paid, or else the item's price. None without either."""
    # Summed as decimals, since the order of a sum of floats would decide its last digits.
    amounts = ["sum(revenue::DECIMAL(38, 6))::DOUBLE"] if "revenue" in db.table("judged").columns else []
    if "price" in db.table("catalogue").columns:
        amounts.append("(SELECT price FROM catalogue WHERE catalogue.item_id = judged.item_id)")
    return f", coalesce({', '.join(amounts)}) AS revenue" if amounts else ""


def _code_training(db: Connection) -> None:
    """Number users and items in the order of their ids, so that the lower number wins a tie."""
    db.execute("""
        CREATE TABLE users AS SELECT user_id, (row_number() OVER (ORDER BY user_id) - 1)::INTEGER AS code
        FROM (SELECT DISTINCT user_id FROM train);
        CREATE TABLE catalogue AS SELECT *, (row_number() OVER (ORDER BY item_id) - 1)::INTEGER AS code
        FROM (SELECT item_id FROM train UNION SELECT item_id FROM items
              UNION SELECT item_id FROM test_log WHERE exposure = 'dense')
        LEFT JOIN items USING (item_id) WHERE item_id IS NOT NULL;
        CREATE VIEW coded AS
        SELECT users.code AS user, time, coalesce(catalogue.code, -1) AS item, hash(session_id) AS session,
            train.* EXCLUDE (time, user_id, item_id, session_id)
        FROM train JOIN users USING (user_id) LEFT JOIN catalogue USING (item_id);
        CREATE TABLE pairs AS
        SELECT user, item, max(weight) AS weight, max(time) FILTER (weight > 0) AS last_positive,
            count(*)::INTEGER AS events
        FROM coded WHERE item >= 0 GROUP BY ALL""")


def _add_further_tests(db: Connection, window: Window) -> None:
    """A dense test's lists are drawn from its own items, so its queries ask in a pool of their own."""
    cutoff, in_window = "NULL::TIMESTAMPTZ", "true"
    if window.start and window.end:
        cutoff = literal(window.start)
        in_window = f"time >= {cutoff} AND time < {literal(window.end)}"
    db.execute(f"""
        CREATE TABLE further AS SELECT user_id AS query_id, * FROM test_log WHERE coalesce({in_window}, true);
        CREATE VIEW later AS SELECT *, {target_sql(db)} AS counts FROM (FROM outcomes UNION ALL BY NAME FROM further);
        CREATE VIEW judged AS SELECT * EXCLUDE (counts) REPLACE ((counts AND {allowed_sql(db)})::FLOAT AS weight)
        FROM later;
        CREATE VIEW wanted AS
        SELECT 'catalogue' AS pool, query_id, user_id, time FROM asked
        UNION ALL
        SELECT DISTINCT if(exposure = 'dense', 'dense', 'catalogue'), query_id, further.user_id,
            coalesce(asked.time, {cutoff})
        FROM further LEFT JOIN asked USING (query_id) WHERE exposure = 'dense' OR asked.query_id IS NULL""")


def fold_queries(db: Connection, fold: str) -> Iterator[tuple[str, str]]:
    """Each table of a cut fold, as SQL. Those in `Fold.VISIBLE` are all that a model may see."""
    yield "_users", "SELECT user_id FROM users ORDER BY code"
    eligible = f", {allowed_sql(db)} AS eligible" if has_rules(db) else ""
    yield "_catalogue", f"SELECT * EXCLUDE (code) {eligible} FROM catalogue ORDER BY code"
    yield "_train", "FROM coded ORDER BY ALL"
    yield "_pairs", "FROM pairs ORDER BY user, item"
    on_sale = "available_since" if "available_since" in db.table("catalogue").columns else "NULL"
    yield (
        "_introduced",
        f"""SELECT code AS item, least(first_event, {on_sale}) AS time
        FROM catalogue LEFT JOIN (SELECT item_id, min(time) AS first_event FROM train GROUP BY item_id) USING (item_id)
        WHERE time NOT NULL ORDER BY time DESC, item""",
    )
    yield "_requests", "SELECT * EXCLUDE (user_id) FROM requests ORDER BY pool, query_id"
    yield (
        "_context",
        """SELECT query_id, time, coalesce(code, -1) AS item, hash(session_id) AS session, event, value, weight
        FROM context SEMI JOIN requests USING (query_id) LEFT JOIN catalogue USING (item_id) ORDER BY ALL""",
    )
    # A dense test that lists positives only is taken to cover all its items for all its users.
    positives_only = scalar(db, "SELECT bool_and(weight > 0) FROM further WHERE exposure = 'dense'")
    yield (
        "_candidates",
        f"""SELECT DISTINCT {"NULL::VARCHAR AS " if positives_only else ""}query_id, code AS item
        FROM further JOIN catalogue USING (item_id) WHERE exposure = 'dense' ORDER BY ALL""",
    )
    yield (
        "_shown",  # what users outside a dense test saw after training
        """SELECT DISTINCT user_id, code AS item FROM outcomes JOIN catalogue USING (item_id)
        WHERE exposure = 'logged' AND EXISTS (FROM further WHERE exposure = 'dense')
            AND user_id NOT IN (SELECT user_id FROM further WHERE exposure = 'dense') ORDER BY ALL""",
    )
    if scalar(db, "SELECT count(*) FROM duckdb_views() WHERE view_name = 'silent'"):
        yield "_silent", "FROM silent ORDER BY ALL"
    yield "queries", f"SELECT {literal(fold)} AS fold, * FROM queries ORDER BY query_id"
    yield "targets", f"SELECT {literal(fold)} AS fold, * FROM targets ORDER BY test, query_id, item_id"


def fold_in_memory(db: Connection, split: Split, window: Window) -> Fold:
    """Cut a fold without a store, as a model does to train on a period of its own training data."""
    cut_fold(db, split, window)
    return Fold(window, split, {name: arrow(db, query) for name, query in fold_queries(db, window.fold)})
