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
from recsys_pipeline.models.core.base import Recommender
from recsys_pipeline.models.core.factors import FactorModel
from recsys_pipeline.models.core.lists import Lists, recommend
from recsys_pipeline.models.core.rules import ListRules
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.next_purchase import VIEW
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import EVENT_COLUMNS, Histories, Training
from recsys_pipeline.study.rules import Rules
from recsys_pipeline.study.split import Split
from recsys_pipeline.sweep.tasks import list_doubts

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
PAGES = SIMILAR.append(LISTS.field("fallback"))  # on item pages, which are judged with the fallback


def schema_of(split: Split, similar: bool) -> pa.Schema:
    return (PAGES if split.is_item_page else SIMILAR) if similar else LISTS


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
    def __init__(self, variant: str, model: Recommender[Any], fold: Fold, rules: Rules | None = None) -> None:
        self.variant, self.model, self.fold, self.train = variant, model, fold, fold.train
        self._no_events = fold.tables["_context"].select(EVENT_COLUMNS).schema.empty_table()
        self.rules = ListRules(rules, fold.train) if rules else None
        self._has_nan = self._has_opinion = False
        self._counts: list[tuple[int, int]] = []  # for each batch, its lists that the rules cut short, and all

    def doubts(self) -> list[str]:
        """Warnings about the lists made so far. Nothing but NaN is an error, as it is in a run."""
        return list_doubts(self._has_nan, self._has_opinion) if self._has_nan else []

    def rule_warnings(self, k: int) -> list[str]:
        """About the lists that were made since this was last asked."""
        counts, self._counts = self._counts, []
        return self.rules.warnings(k, *map(sum, zip(*counts, strict=True))) if self.rules and counts else []

    def lists(
        self, user_ids: Ids, k: int, exclude: Collection[str] | None = None, only: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """Rows of `LISTS`, a few users at a time. An unknown user gets the fallback."""
        users, candidates = positions(user_ids, self.train.user_ids), self._candidates(exclude, only)

        def rows_of(batch: slice) -> pa.Table:
            ids = user_ids[batch]
            context = Histories(np.zeros(len(ids) + 1, np.int64), self._no_events)
            queries = Queries(self.train, ids, users[batch], np.full(len(ids), self.train.cutoff), context, candidates)
            return self._with_fallback(ids, self._recommend(queries, k), LISTS)

        return self._in_batches(rows_of, len(user_ids), k)

    def similar(
        self, items: Ints, k: int, exclude: Collection[str] | None = None, only: Collection[str] | None = None
    ) -> Iterator[pa.Table]:
        """Rows of `SIMILAR` or `PAGES`: what the model would list for a visitor who has viewed that one item."""
        candidates = self._candidates(exclude, only)

        def rows_of(batch: slice) -> pa.Table:
            ids = self.train.item_ids.take(items[batch])
            lists = self._recommend(self.pages(ids, items[batch], candidates), k, without_seen=True)
            if self.train.split.is_item_page:
                return self._with_fallback(ids, lists, PAGES)
            return pa.table(self._columns(ids, lists, ~lists.is_fallback), schema=SIMILAR)

        return self._in_batches(rows_of, len(items), k)

    def pages(self, ids: Ids, items: Ints, candidates: csr_array | None) -> Queries:
        """A query for each of these items, which brings one view of it and nothing else."""
        count, schema = len(items), self._no_events.schema
        once = {"time": self.train.cutoff, "session": 0, "event": VIEW, "value": None, "weight": 1.0}
        columns = [items if name == "item" else pa.repeat(once[name], count) for name in schema.names]
        context = Histories(np.arange(count + 1), pa.table(columns, names=schema.names).cast(schema))
        return Queries(self.train, ids, np.full(count, -1), np.full(count, self.train.cutoff), context, candidates)

    def _candidates(self, exclude: Collection[str] | None, only: Collection[str] | None) -> csr_array | None:
        def numbers(ids: Collection[str] | None) -> Ints | None:
            return None if ids is None else positions(pa.array(list(ids), pa.string()), self.train.item_ids)

        return candidates_of(self.train, numbers(exclude), numbers(only))

    def _recommend(self, queries: Queries, k: int, without_seen: bool = False) -> Lists:
        lists = recommend(self.model, queries, k, self.rules, without_seen=without_seen)
        if self.rules:
            self._counts.append((int(lists.cut_short.sum()), len(queries)))
        if lists.has_nan:
            self._has_nan = True
        if lists.chosen.any():
            self._has_opinion = True
        return lists

    def _with_fallback(self, ids: Ids, lists: Lists, schema: pa.Schema) -> pa.Table:
        listed = lists.items >= 0
        return pa.table([*self._columns(ids, lists, listed), lists.is_fallback[listed]], schema=schema)

    def _columns(self, ids: Ids, lists: Lists, listed: Any) -> list[Any]:
        owner, rank = np.nonzero(listed)[0], listed.cumsum(axis=1, dtype=np.int32)[listed]
        items = self.train.item_ids.take(lists.items[listed])
        return [pa.repeat(self.variant, len(owner)), ids.take(owner), rank, items, lists.scores[listed]]

    def _in_batches(self, rows_of: Callable[[slice], pa.Table], count: int, k: int) -> Iterator[pa.Table]:
        """In order, with few batches in memory. Only factor models are known to be safe in several threads."""
        size = max(1, BATCH_PLACES // k)
        batches = (slice(start, start + size) for start in range(0, count, size))
        with threadpool_limits(self.model.threads):
            # Any other model stays in this thread, where Ctrl-C reaches it.
            yield from _in_threads(rows_of, batches) if isinstance(self.model, FactorModel) else map(rows_of, batches)


def _in_threads(rows_of: Callable[[slice], pa.Table], batches: Iterator[slice]) -> Iterator[pa.Table]:
    threads = min(os.cpu_count() or 1, MOST_THREADS)
    pending: deque[Future[pa.Table]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            pending.append(pool.submit(rows_of, batch))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
