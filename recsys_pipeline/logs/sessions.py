"""Sessions by gap."""

from datetime import datetime, timedelta

from recsys_pipeline.sql import literal


def sessions_sql(week: str, earlier: str | None, start: datetime | None, gap: timedelta, has_ids: bool) -> str:
    """The events of the table `week`, each with its session. `earlier` holds events from before `start`.

    A session is named after its owner and its first moment, so it keeps its id across a week boundary.
    An id that the log supplies stays as it is until its first gap. Without a user, a session is its own user.
    `has_ids` says whether the log may supply any.
    """
    if start is None:
        return f"SELECT * REPLACE (coalesce(user_id, session_id) AS user_id) FROM {week} ORDER BY ALL"
    gap_sql = f"to_microseconds({gap // timedelta(microseconds=1)})"
    earlier = earlier or f"(FROM {week} LIMIT 0)"
    begun, session = "begun", "_owner || '@' || epoch_ms(_began)"
    if has_ids:
        begun = """(
            SELECT begun.* EXCLUDE (_first), least(_first, _first_seen) AS _first FROM begun LEFT JOIN (
                SELECT session_id AS _owner, min(time) AS _first_seen FROM earlier
                WHERE session_id IN (SELECT session_id FROM current) GROUP BY ALL
            ) USING (_owner))"""
        session = f"CASE WHEN session_id IS NOT NULL AND _began = _first THEN session_id ELSE {session} END"
    return f"""
        WITH current AS (SELECT *, coalesce(session_id, user_id) AS _owner FROM {week}),
        earlier AS NOT MATERIALIZED (SELECT time, session_id, coalesce(session_id, user_id) AS _owner FROM {earlier}),
        carried AS (
            SELECT time, _owner FROM earlier
            WHERE _owner IN (SELECT _owner FROM earlier WHERE time >= {literal(start)} - {gap_sql})
        ),
        marked AS (
            SELECT *, CASE WHEN coalesce(time > lag(time) OVER owner + {gap_sql}, true) THEN time END AS _opens
            FROM (FROM current UNION ALL BY NAME FROM carried) WINDOW owner AS (PARTITION BY _owner ORDER BY time)
        ),
        begun AS (
            SELECT *, last_value(_opens IGNORE NULLS) OVER owner AS _began, first_value(time) OVER owner AS _first
            FROM marked WINDOW owner AS (PARTITION BY _owner ORDER BY time)
        ),
        named AS (SELECT *, {session} AS _session FROM {begun} WHERE time >= {literal(start)})
        SELECT * EXCLUDE (_owner, _opens, _began, _first, _session)
            REPLACE (coalesce(user_id, _session) AS user_id, _session AS session_id)
        FROM named ORDER BY ALL"""
