"""Cutting training data again in time: history, and then the period on which the ranker learns."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.splits.calendar import ALL, Window
from recsys_pipeline.splits.checks import check_leakage
from recsys_pipeline.splits.cutting import fold_in_memory
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.training import DAY, Training
from recsys_pipeline.sql import connect

LONGEST_SHARE = 1 / 3  # of the training period


def moment(microseconds: int) -> datetime:
    return datetime.fromtimestamp(microseconds // 1_000_000, UTC)


def inner_fold(train: Training, ranker_days: float) -> Fold:
    """A fold of the training data alone, cut by the study's own protocol, with the same item numbers."""
    window = Window(ALL)
    if train.split.has_windows:
        length = min(ranker_days * DAY, LONGEST_SHARE * (train.cutoff - train.events.time.min()))
        start = moment(train.cutoff - int(length))
        window = Window(start.isoformat(), start=start, end=moment(train.cutoff))
    split = train.split.model_copy(update={"session_share": 1.0})
    with connect() as db:
        db.register("events", train.events.table)
        db.register("items", train.items)
        db.register("codes", pa.table({"item_id": train.item_ids, "item": np.arange(train.n_items)}))
        db.execute("""
            CREATE VIEW log AS SELECT time, "user"::VARCHAR AS user_id, session::VARCHAR AS session_id, item_id,
                event, value, 'logged' AS exposure, COLUMNS('^(weight|is_target)$')
            FROM events LEFT JOIN codes USING (item);
            CREATE VIEW test_log AS FROM log LIMIT 0""")
        fold = fold_in_memory(db, split, window)
        if not (check := check_leakage(db, split, window)).passed and check.blocking:
            raise UserError(f"the ranker's period is not apart from history. {check.message}")
    return fold
