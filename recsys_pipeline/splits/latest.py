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


def latest_queries(db: Connection, split: Split, window: Window, positives_only: bool) -> Iterator[tuple[str, str]]:
    """The tables that a model may see, and `_everyone`: the users of the log and of the user table.

    With `positives_only`, rows on items that were only shown and ignored do not train, as in the study's folds.
    """
    db.execute(f"CREATE VIEW past AS FROM log WHERE NOT ({positives_only} AND weight = 0 AND item_id NOT NULL)")
    cut_fold(db, split, window, _ask_nothing)
    yield from ((table, query) for table, query in fold_queries(db, LATEST) if table in Fold.VISIBLE)
    yield "_everyone", "SELECT user_id FROM log UNION SELECT user_id FROM user_features ORDER BY ALL"


def _ask_nothing(db: Connection, split: Split, window: Window) -> dict[str, int]:
    db.execute("""
        CREATE VIEW outcomes AS SELECT user_id AS query_id, * FROM log LIMIT 0;
        CREATE VIEW asked AS SELECT query_id, user_id, time FROM outcomes""")
    return {}
