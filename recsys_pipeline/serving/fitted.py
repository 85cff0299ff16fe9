"""A fitted variant's lists for any users, and its similar items. The export and Python both come here."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from recsys_pipeline.arrays import Ids, Ints, positions
from recsys_pipeline.models.base import Recommender
from recsys_pipeline.models.factors import FactorModel
from recsys_pipeline.models.lists import Lists, recommend
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.next_purchase import VIEW
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import EVENT_COLUMNS, Histories, Training

BATCH_PLACES = 200_000  # list places that one thread makes at a time
MOST_THREADS = 8  # each holds a block of scores
LISTS = pa.schema(
    {"variant": pa.string(), "user_id": pa.string(), "rank": pa.int32(), "item_id": pa.string()}
    | {"score": pa.float32(), "fallback": pa.bool_()}
)
SIMILAR = pa.schema(
    {"variant": pa.string(), "item_id": pa.string(), "rank": pa.int32(), "similar_item_id": pa.string()}
    | {"score": pa.float32()}
)


def candidates_of(train: Training, exclude: Ints | None = None, only: Ints | None = None) -> csr_array | None:
    """The study's rules together with a request's. Items are given by number, and -1 is ignored."""
    if exclude is None and only is None:
        return train.listable
    allowed = train.eligible.copy()
    if only is not None:
        allowed &= np.isin(np.arange(train.n_items), only)
    if exclude is not None:
        allowed[exclude[exclude >= 0]] = False
    return csr_array(allowed[None])


class Fitted:
    def __init__(self, variant: str, model: Recommender[Any], fold: Fold) -> None:
        self.variant, self.model, self.fold, self.train = variant, model, fold, fold.train
        self._no_events = fold.tables["_context"].select(EVENT_COLUMNS).schema.empty_table()

    def lists(
        self, user_ids: Ids, k: int, exclude: Collection[str] | None = None, only: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """Rows of `LISTS`, a few users at a time. An unknown user gets the fallback."""
        users, candidates = positions(user_ids, self.train.user_ids), self._candidates(exclude, only)

        def rows_of(batch: slice) -> pa.Table:
            ids = user_ids[batch]
            context = Histories(np.zeros(len(ids) + 1, np.int64), self._no_events)
            lists = self._recommend(ids, users[batch], context, candidates, k)
            listed = lists.items >= 0
            return pa.table([*self._columns(ids, lists, listed), lists.is_fallback[listed]], schema=LISTS)

        return self._in_batches(rows_of, len(user_ids), k)

    def similar(
        self, items: Ints, k: int, exclude: Collection[str] | None = None, only: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """Rows of `SIMILAR`: what the model itself would list for a visitor who has viewed that one item."""
        candidates = self._candidates(exclude, only)

        def rows_of(batch: slice) -> pa.Table:
            viewed = items[batch]
            ids, count = self.train.item_ids.take(viewed), len(viewed)
            context = Histories(np.arange(count + 1), self._views(viewed))
            lists = self._recommend(ids, np.full(count, -1), context, candidates, k + 1)
            listed = (lists.items >= 0) & ~lists.is_fallback & (lists.items != viewed[:, None])
            if isinstance(self.model, FactorModel):  # an item that nobody has taken has no vector to compare
                listed &= self.train.popularity[viewed, None] > 0
            listed &= listed.cumsum(axis=1) <= k
            return pa.table(self._columns(ids, lists, listed), schema=SIMILAR)

        return self._in_batches(rows_of, len(items), k)

    def _candidates(self, exclude: Collection[str] | None, only: Collection[str] | None) -> csr_array | None:
        def numbers(ids: Collection[str] | None) -> Ints | None:
            return None if ids is None else positions(pa.array(list(ids), pa.string()), self.train.item_ids)

        return candidates_of(self.train, numbers(exclude), numbers(only))

    def _views(self, items: Ints) -> pa.Table:
        once = {"time": self.train.cutoff, "session": 0, "event": VIEW, "value": None, "weight": 1.0}
        schema = self._no_events.schema
        columns = [items if name == "item" else pa.repeat(once[name], len(items)) for name in schema.names]
        return pa.table(columns, names=schema.names).cast(schema)

    def _recommend(self, ids: Ids, users: Ints, context: Histories, candidates: csr_array | None, k: int) -> Lists:
        times = np.full(len(ids), self.train.cutoff)
        return recommend(self.model, Queries(self.train, ids, users, times, context, candidates), k)

    def _columns(self, ids: Ids, lists: Lists, listed: Any) -> list[Any]:
        owner, rank = np.nonzero(listed)[0], listed.cumsum(axis=1, dtype=np.int32)[listed]
        items = self.train.item_ids.take(lists.items[listed])
        return [pa.repeat(self.variant, len(owner)), ids.take(owner), rank, items, lists.scores[listed]]

    def _in_batches(self, rows_of: Callable[[slice], pa.Table], count: int, k: int) -> Iterator[pa.Table]:
        """In order, with few batches in memory. Only factor models are known to be safe in several threads."""
        size = max(1, BATCH_PLACES // k)
        threads = min(os.cpu_count() or 1, MOST_THREADS) if isinstance(self.model, FactorModel) else 1
        pending: deque[Future[pa.Table]] = deque()
        with threadpool_limits(self.model.threads), ThreadPoolExecutor(threads) as pool:
            for start in range(0, count, size):
                pending.append(pool.submit(rows_of, slice(start, start + size)))
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
