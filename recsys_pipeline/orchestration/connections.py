"""Keeping Dagster's SQLite event log open during a run.

Dagster makes a new engine for each statement, and so compiles each again. A run reports an event for every week of
every asset, so that would be a fifth of a small study's time.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME, SqliteEventLogStorage

BUSY_SECONDS = 30  # that a statement waits for another process


@contextmanager
def kept_open(instance: dg.DagsterInstance) -> Iterator[None]:
    storage: Any = instance.event_log_storage
    if type(storage) is not SqliteEventLogStorage:
        yield
        return
    with ExitStack() as stack:

        @cache
        def engine(shard: str) -> sqlalchemy.Engine:
            with SqliteEventLogStorage.run_connection(storage, shard):
                pass  # Dagster makes its tables
            made = sqlalchemy.create_engine(
                storage.conn_string_for_shard(shard), connect_args={"timeout": BUSY_SECONDS}
            )
            stack.callback(made.dispose)
            # A power cut may then lose the last events, but damages nothing, and the next run reports them again.
            sqlalchemy.event.listen(made, "connect", lambda opened, _: opened.execute("PRAGMA synchronous = NORMAL"))
            return made

        def connection(run_id: str) -> Any:
            return engine(run_id).begin()

        kept = {"run_connection": connection, "index_connection": partial(connection, INDEX_SHARD_NAME)}
        vars(storage).update(kept)
        for name in kept:
            stack.callback(delattr, storage, name)
        yield
