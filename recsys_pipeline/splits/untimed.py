"""The `untimed` protocol: a seeded hash holds out a share of the positives."""

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.relevance import target_sql
from recsys_pipeline.sql import Connection
from recsys_pipeline.study.split import Split


def cut(db: Connection, split: Split, window: Window) -> dict[str, int]:
    # A pair leaves with all its events, or a repeated row would stand on both sides.
    draw = f"md5_number_lower(concat_ws(chr(31), {split.seed}, user_id, item_id)) / pow(2, 64)"
    db.execute(f"""
        CREATE TABLE held_out AS SELECT DISTINCT user_id, item_id FROM log
        WHERE {target_sql(db)} AND exposure = 'logged' AND {draw} < {split.test_share};
        CREATE VIEW past AS FROM log ANTI JOIN held_out USING (user_id, item_id) WHERE exposure = 'logged';
        CREATE VIEW outcomes AS SELECT user_id AS query_id, * FROM (
            FROM log SEMI JOIN held_out USING (user_id, item_id) WHERE exposure = 'logged'
            UNION ALL FROM log WHERE exposure = 'random');
        CREATE VIEW asked AS SELECT DISTINCT user_id AS query_id, user_id, NULL::TIMESTAMPTZ AS time
        FROM log WHERE {split.test_share > 0} OR exposure = 'random'""")
    return {}
