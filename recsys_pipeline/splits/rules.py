"""Business rules on items. An item that one bars still trains, and is in no list and no target."""

from datetime import datetime

from recsys_pipeline.sql import Connection, literal, scalar

RULE_COLUMNS = ("eligible", "periods")  # of the item table. No model sees them, since the second tells the future.
RULES = {"ineligible": "items.eligible", "unavailable": "Availability"}


def define_items(db: Connection, moment: datetime | None) -> None:
    """From `item_table`, `log` and `test_log`, define `items`, and `barred` if there are rules.

    Availability is that at `moment`, and has no effect without one.
    """
    columns, faults = db.table("item_table").columns, []
    described = f"COLUMNS(lambda name: name NOT IN {RULE_COLUMNS})"
    if "eligible" in columns:  # an item that the table lacks has not passed the rule
        faults.append("WHEN eligible IS NOT true THEN 'ineligible'")
    if "periods" in columns and moment:
        at = literal(moment)
        covers = f"coalesce(period.since <= {at}, true) AND coalesce({at} < period.until, true)"
        faults.append(f"WHEN NOT list_bool_or([{covers} FOR period IN periods]) THEN 'unavailable'")
        since = "[period.since FOR period IN periods]"
        has_begun = f"list_count({since}) = len(periods) AND list_min({since}) <= {at}"
        described += f", if({has_begun}, list_min({since}), NULL) AS available_since"
    db.execute(f"CREATE VIEW items AS SELECT {described} FROM item_table")
    if faults:
        db.execute(f"""
            CREATE TABLE barred AS SELECT item_id, CASE {" ".join(faults)} END AS rule
            FROM (SELECT item_id FROM log UNION SELECT item_id FROM test_log UNION SELECT item_id FROM item_table)
            LEFT JOIN item_table USING (item_id) WHERE item_id NOT NULL AND rule NOT NULL""")


def has_rules(db: Connection) -> bool:
    return bool(scalar(db, "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'barred'"))


def allowed_sql(db: Connection) -> str:
    """Whether the rules allow a row's `item_id`."""
    return "item_id NOT IN (SELECT item_id FROM barred)" if has_rules(db) else "true"


def removed_targets(db: Connection) -> dict[str, int]:
    """For each rule, the targets that a cut fold would have without it."""
    if not has_rules(db):
        return {}
    removed = db.execute("""
        SELECT rule, count(DISTINCT (exposure, query_id, item_id))
        FROM later JOIN barred USING (item_id) SEMI JOIN requests USING (query_id)
            ANTI JOIN seen USING (query_id, item_id)
        WHERE counts GROUP BY rule""").fetchall()
    return {f"{rule}_targets": dict(removed).get(rule, 0) for rule in RULES}


def rule_warnings(counts: dict[str, int]) -> list[str]:
    removed = {name: counts.get(f"{rule}_targets", 0) for rule, name in RULES.items()}
    before = counts["targets"] + sum(removed.values())
    return [
        f"{name} removed {count:,} of {before:,} targets ({count / before:.0%})."
        for name, count in removed.items()
        if count
    ]
