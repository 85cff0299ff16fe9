"""The `leave-last-out` protocol: each user's last positive is the one target."""

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.relevance import target_sql
from recsys_pipeline.sql import Connection
from recsys_pipeline.study.split import Split


def cut(db: Connection, split: Split, window: Window) -> dict[str, int]:
    db.execute(f"""
        CREATE TABLE last AS FROM log WHERE {target_sql(db)} AND exposure = 'logged'
        QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY time DESC, item_id DESC, value DESC) = 1;
        CREATE VIEW past AS SELECT log.* FROM log LEFT JOIN last USING (user_id)
        WHERE coalesce(log.time < last.time, true);
        CREATE VIEW outcomes AS SELECT user_id AS query_id, *
        FROM (FROM last UNION ALL (FROM log WHERE exposure = 'random' EXCEPT FROM past WHERE {split.train_on_random}));
        CREATE VIEW asked AS SELECT DISTINCT user_id AS query_id, user_id, last.time
        FROM log LEFT JOIN last USING (user_id)""")
    return {}
