"""`by_session`, for any family: it takes each session for a user, and so learns what goes together in one basket."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys_pipeline.models.core.base import Size
from recsys_pipeline.models.core.recency import pairs_of
from recsys_pipeline.models.core.wrapper import Wrapper
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class BySession(Wrapper):
    @property
    def shares(self) -> Hashable | None:
        return self.inner.shares and ("by session", self.inner.shares)

    def memory(self, size: Size) -> int:
        """Nothing tells the number of sessions yet. There are seldom more than half as many as events."""
        return self.inner.memory(size._replace(users=size.events // 2, pairs=size.events)) + 160 * size.events

    def shown_training(self, train: Training) -> Training:
        return train.shared("by session", lambda: _with_sessions_as_users(train))

    def shown_queries(self, queries: Queries) -> Queries:
        """A query is a session of its own, of which only its context is known."""
        return replace(queries, train=self.train, user=np.full(len(queries), -1), _blocks={})


def _with_sessions_as_users(train: Training) -> Training:
    events = train.events
    sessions, owner = np.unique(events.column("session"), return_inverse=True)
    table = events.table.set_column(events.table.column_names.index("user"), "user", pa.array(owner, pa.int32()))
    table = table.take(np.lexsort((events.column("item"), events.time, owner)))
    users = pa.table({"user_id": pa.array(sessions).cast(pa.string())})
    return train.private_copy(_users=users, _train=table, _pairs=pairs_of(table, train.n_items))
