"""Requests for lists, from a fold or from the HTTP API."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Hashes, Ids, Ints, hash_ids, offsets_of
from recsys_pipeline.splits.event_log import EventLog
from recsys_pipeline.splits.training import EVENT_COLUMNS, Histories, Training


@dataclass(frozen=True)
class Queries:
    train: Training
    ids: Ids
    user: Ints  # the row in the training data, or -1
    time: Ints
    context: Histories  # the events that each query brings along, such as its session so far
    candidates: csr_array | None = None  # the items allowed: one row for each query, or one for all
    anchors: Ids | None = None  # on item pages, the id of each query's one item
    _blocks: dict[int, list["Queries"]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def hashes(self) -> Hashes:
        return hash_ids(self.ids)

    @cached_property
    def seen(self) -> csr_array:
        """Queries by items, as `Training.seen`, over the user's training events and the context."""
        trained = self.train.seen
        starts = trained.indptr[self.user]
        lengths = np.where(self.user >= 0, trained.indptr[self.user + 1] - starts, 0)
        entries = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        rows, items, weights = np.repeat(np.arange(len(self)), lengths), trained.indices[entries], trained.data[entries]
        if self.context.table.num_rows:
            rows = np.concatenate([rows, self.context.owner])
            items = np.concatenate([items, self.context.column("item")])
            weights = np.concatenate([weights, self.context.column("weight")])
            order = np.lexsort((-weights, items, rows))
            rows, items, weights = rows[order], items[order], weights[order]
            heaviest = (items >= 0) & ((np.diff(rows, prepend=-1) != 0) | (np.diff(items, prepend=-1) != 0))
            rows, items, weights = rows[heaviest], items[heaviest], weights[heaviest]
        offsets = offsets_of(rows, len(self)).astype(np.int32)
        return csr_array((weights, items.astype(np.int32), offsets), shape=(len(self), self.train.n_items))

    @cached_property
    def positives(self) -> csr_array:
        positives = self.seen.copy()
        positives.eliminate_zeros()
        return positives

    @cached_property
    def history(self) -> Histories:
        """Each query's events in order: its user's training events, and then its context."""
        if (self.user < 0).all():
            return self.context
        trained = self.train.events.take(self.user)
        tables = [part.table.select(EVENT_COLUMNS) for part in (trained, self.context)]
        order = np.argsort(np.concatenate([trained.owner, self.context.owner]), kind="stable")
        table = pa.concat_tables([tables[0], tables[1].cast(tables[0].schema)])
        return Histories(trained.offsets + self.context.offsets, table.take(order))

    @cached_property
    def log(self) -> EventLog:
        """As `Training.log`, with a row for each query: its user's training events, and its own."""
        return EventLog.of(self.history.owner, self.history.table, (len(self), self.train.n_items))

    @cached_property
    def asked_at(self) -> NDArray[np.datetime64]:
        """When each list is asked for, in UTC."""
        times = self.time.astype("datetime64[us]")
        times.flags.writeable = False
        return times

    def take(self, rows: Ints) -> "Queries":
        candidates = self.candidates
        if candidates is not None and candidates.shape[0] > 1:
            candidates = candidates[rows]
        context, anchors = self.context.take(rows), None if self.anchors is None else self.anchors.take(rows)
        return Queries(self.train, self.ids.take(rows), self.user[rows], self.time[rows], context, candidates, anchors)

    @cached_property
    def pages(self) -> tuple["Queries", Ints]:
        """A query for each distinct anchor, with that item's id as its own, and which of them stands for each query."""
        assert self.anchors is not None
        page_of = self.anchors.dictionary_encode().indices.to_numpy()
        first = self.take(np.unique(page_of, return_index=True)[1])
        return replace(first, ids=first.anchors, anchors=None), page_of

    def blocks(self, size: int) -> Iterator["Queries"]:
        """The queries in order, `size` at a time. Blocks are kept, so all variants share what is derived from them."""
        if len(self) <= size:
            return iter([self])
        if size not in self._blocks:
            rows = np.arange(len(self))
            self._blocks[size] = [self.take(rows[start : start + size]) for start in range(0, len(self), size)]
        return iter(self._blocks[size])
