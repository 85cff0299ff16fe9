"""The `item-page` protocol: a session asks with its first item alone, and is judged by its other positives."""

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.next_purchase import VIEW
from recsys_pipeline.sql import Connection, literal
from recsys_pipeline.study.split import Split


def cut(db: Connection, split: Split, window: Window) -> dict[str, int]:
    """A page's list is made ahead, so its query is a plain view at the cutoff, whatever the visitor did and when."""
    assert window.start and window.end
    start, end = literal(window.start), literal(window.end)
    # The items of an order share one time. Taking the lowest id would make the same few items the anchors.
    draw = f"md5_number_lower(concat_ws(chr(31), {split.seed}, session_id, item_id))"
    db.execute(f"""
        CREATE VIEW past AS FROM log WHERE time < {start};
        CREATE TABLE visits AS FROM log ANTI JOIN past USING (session_id)
        WHERE time >= {start} AND time < {end} AND item_id NOT NULL;
        CREATE TABLE asked AS
        SELECT session_id AS query_id, arg_min(user_id, (time, user_id)) AS user_id, {start} AS time,
            arg_min(item_id, (time, {draw})) AS anchor
        FROM visits GROUP BY session_id;
        CREATE VIEW context AS
        SELECT query_id, time, anchor AS item_id, query_id AS session_id, '{VIEW}' AS event, NULL::DOUBLE AS value,
            1::FLOAT AS weight
        FROM asked;
        CREATE TABLE outcomes AS
        SELECT query_id, visits.* FROM visits JOIN asked ON query_id = session_id WHERE item_id != anchor""")
    return {}
