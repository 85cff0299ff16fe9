"""The `next-purchase` protocol: a session asks at its first product view, and is judged by what it goes on to buy."""

from datetime import timedelta

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.sql import Connection, literal, row
from recsys_pipeline.study.split import Split

VIEW, PURCHASE = "view", "purchase"
KINDS = ("sessions", "no_view_sessions", "already_purchased_sessions", "unsampled_sessions", "silent_queries")


def cut(db: Connection, split: Split, window: Window) -> dict[str, int]:
    assert window.start and window.end
    start, end = literal(window.start), literal(window.end)
    draw = f"md5_number_lower(concat_ws(chr(31), {split.seed}, session_id)) / pow(2, 64)"
    db.execute(f"""
        CREATE VIEW past AS FROM log WHERE time < {start};
        CREATE TABLE visits AS FROM log ANTI JOIN past USING (session_id) WHERE time >= {start} AND time < {end};
        CREATE TABLE visit_kinds AS
        SELECT session_id AS query_id, arg_min(user_id, (time, user_id)) AS user_id, max(time) AS ended,
            min(time) FILTER (event = '{VIEW}' AND item_id NOT NULL) AS viewed,
            CASE WHEN viewed IS NULL THEN 'no view'
                 WHEN min(time) FILTER (event = '{PURCHASE}') <= viewed THEN 'purchased'
                 WHEN {split.session_share < 1} AND {draw} >= {split.session_share} THEN 'unsampled'
                 ELSE 'query' END AS kind
        FROM visits GROUP BY session_id;
        CREATE TABLE asked AS SELECT query_id, user_id, viewed AS time FROM visit_kinds WHERE kind = 'query';
        CREATE VIEW context AS
        SELECT query_id, visits.* FROM visits JOIN asked ON query_id = session_id WHERE visits.time <= asked.time;
        CREATE TABLE outcomes AS
        SELECT query_id, visits.* REPLACE (coalesce(event = '{PURCHASE}' AND item_id NOT NULL, false)::FLOAT AS weight)
        FROM visits JOIN asked ON query_id = session_id WHERE visits.time > asked.time
            AND visits.time <= asked.time + to_microseconds({split.horizon // timedelta(microseconds=1)});
        CREATE VIEW silent AS SELECT query_id FROM visit_kinds WHERE kind = 'query' AND ended = viewed""")
    counts = row(
        db,
        """SELECT count(*), count(*) FILTER (kind = 'no view'), count(*) FILTER (kind = 'purchased'),
        count(*) FILTER (kind = 'unsampled'), (SELECT count(*) FROM silent) FROM visit_kinds""",
    )
    return dict(zip(KINDS, counts, strict=True))
