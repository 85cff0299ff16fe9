"""The `window` protocol: train on all that precedes a window, and ask for whoever is active in it."""

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.sql import Connection, literal
from recsys_pipeline.study.split import Split


def cut(db: Connection, split: Split, window: Window) -> dict[str, int]:
    assert window.start and window.end
    start, end = literal(window.start), literal(window.end)
    db.execute(f"""
        CREATE VIEW past AS FROM log WHERE time < {start};
        CREATE TABLE outcomes AS SELECT user_id AS query_id, * FROM log WHERE time >= {start} AND time < {end};
        CREATE VIEW asked AS SELECT DISTINCT query_id, user_id, {start} AS time FROM outcomes""")
    return {}
