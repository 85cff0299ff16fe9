"""What the old system showed, up to the end of a fold's window. It judges lists, and no recommender ever sees it."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sql import Connection, arrow, literal


@dataclass(frozen=True)
class Shown:
    """Impressions, sorted by user, item and time. Items have the fold's numbers, and those that it lacks come after."""

    user: Ints
    item: Ints
    reward: Floats  # 1 for a positive
    position: Floats  # NaN where it is not logged
    propensity: Floats  # likewise
    windows_back: Ints  # 0 in the test window, 1 in as long a time before it, and so on
    query: Ints  # whose list it judges, or -1
    starts_round: Mask  # a round is one chance to show an item: one user, time and position
    query_user: Ints  # for each of the fold's queries
    n_items: int

    @cached_property
    def in_window(self) -> Mask:
        return self.windows_back == 0

    @property
    def n_users(self) -> int:
        return int(max(self.user.max(initial=0), self.query_user.max(initial=0))) + 1


def cut_shown(db: Connection, fold: Fold) -> Shown:
    """Reads the view `shown`: time, user_id, item_id, reward, position and propensity."""
    assert fold.window.start and fold.window.end
    start, ids, items = literal(fold.window.start), fold.queries["catalogue"].ids, fold.train.item_ids
    window_seconds = timedelta(weeks=fold.split.window_weeks).total_seconds()
    db.register("fold_queries", fold.tables["queries"])
    db.register("numbered", pa.table({"query_id": ids, "query": np.arange(len(ids))}))
    db.register("fold_items", pa.table({"item_id": items, "item": np.arange(len(items))}))
    # A session's query is judged by what followed it for a while, and a user's by the whole window.
    reach = (
        fold.split.horizon if fold.split.protocol == "next-purchase" else timedelta(weeks=fold.split.window_weeks + 1)
    )
    db.execute(f"""
        CREATE VIEW so_far AS FROM shown WHERE time < {literal(fold.window.end)} AND item_id NOT NULL;
        CREATE TABLE askers AS SELECT query, user_id, time AS asked FROM fold_queries JOIN numbered USING (query_id);
        CREATE TABLE user_codes AS SELECT user_id, row_number() OVER (ORDER BY user_id) - 1 AS user
        FROM (SELECT user_id FROM so_far UNION SELECT user_id FROM askers);
        CREATE TABLE item_codes AS FROM fold_items UNION ALL
        SELECT item_id, {len(items)} + row_number() OVER (ORDER BY item_id) - 1
        FROM (SELECT item_id FROM so_far EXCEPT SELECT item_id FROM fold_items)""")
    rows = arrow(
        db,
        f"""WITH judging AS (
            SELECT recent.*, if(time <= asked + to_microseconds({reach // timedelta(microseconds=1)}), query, NULL)
                    AS query,
                row_number() OVER (PARTITION BY recent.user_id, time, position ORDER BY item_id) = 1 AS starts_round
            FROM (FROM so_far WHERE time >= {start}) recent
            ASOF LEFT JOIN askers ON recent.user_id = askers.user_id AND time >= asked
        )
        SELECT user::INTEGER AS user, item::INTEGER AS item, reward::FLOAT AS reward,
            coalesce(position, 'nan')::FLOAT AS position, coalesce(propensity, 'nan')::DOUBLE AS propensity,
            ceil(greatest(epoch({start}) - epoch(time), 0) / {window_seconds})::INTEGER AS windows_back,
            coalesce(query, -1)::INTEGER AS query,
            coalesce(starts_round, false) AS starts_round
        FROM (FROM so_far WHERE time < {start} UNION ALL BY NAME FROM judging)
        JOIN user_codes USING (user_id) JOIN item_codes USING (item_id)
        ORDER BY user, item, time, position, reward, propensity, starts_round""",
    )
    query_user = arrow(db, "SELECT user FROM askers JOIN user_codes USING (user_id) ORDER BY query")["user"].to_numpy()
    columns = {name: rows[name].to_numpy() for name in rows.column_names}
    return Shown(**columns, query_user=query_user, n_items=max(len(items), int(columns["item"].max(initial=0)) + 1))
