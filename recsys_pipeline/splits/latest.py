"""The data of a launch: every event trains, and nothing is held out."""

from collections.abc import Iterator
from datetime import UTC, datetime

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.cutting import cut_fold, fold_queries
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sql import Connection, scalar
from recsys_pipeline.study.split import Split

LATEST = "latest"


def end_of_log(db: Connection) -> datetime | None:
    """The first whole second after the last event of the view `log`."""
    last = scalar(db, "SELECT epoch_us(max(time)) FROM log")
    return None if last is None else datetime.fromtimestamp(last // 1_000_000 + 1, UTC)


def latest_window(split: Split, end: datetime | None) -> Window:
    return Window(LATEST, LATEST, end if split.has_windows else None)


def latest_queries(db: Connection, split: Split, window: Window) -> Iterator[tuple[str, str]]:
    """The tables that a model may see, and `_everyone`: the users of the log and of the user table."""
    cut_fold(db, split, window, _train_on_all)
    yield from ((table, query) for table, query in fold_queries(db, LATEST) if table in Fold.VISIBLE)
    yield "_everyone", "SELECT user_id FROM log UNION SELECT user_id FROM user_features ORDER BY ALL"


def _train_on_all(db: Connection, split: Split, window: Window) -> dict[str, int]:
    db.execute("""
        CREATE VIEW past AS FROM log;
        CREATE VIEW outcomes AS SELECT user_id AS query_id, * FROM log LIMIT 0;
        CREATE VIEW asked AS SELECT query_id, user_id, time FROM outcomes""")
    return {}
