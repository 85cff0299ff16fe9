"""What a model learns from. Users and items are numbered in the order of their ids."""

from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Ids, Ints, Mask, offsets_of
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.event_log import EventLog
from recsys_pipeline.splits.parts import read_part
from recsys_pipeline.study.split import Split

T = TypeVar("T")

DAY = 86_400_000_000  # times are microseconds since 1970, and 0 in a log without times
EVENT_COLUMNS = ("time", "item", "session", "event", "value", "weight")


def microseconds(times: pa.ChunkedArray) -> Ints:
    return times.cast(pa.int64()).fill_null(0).to_numpy()


@dataclass(frozen=True)
class Histories:
    """The events of several owners (users or queries), each owner's in order of time and then item.

    The table has `EVENT_COLUMNS`. `item` is -1 outside the catalogue, and `weight` is 0 unless the event is a positive.
    """

    offsets: Ints
    table: pa.Table

    @cached_property
    def owner(self) -> Ints:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def time(self) -> Ints:
        return microseconds(self.table["time"])

    def column(self, name: str) -> Any:
        return self.table[name].to_numpy()

    def take(self, owners: Ints) -> Self:
        """These owners' events. Owner -1 has none."""
        starts = self.offsets[owners]
        lengths = np.where(owners >= 0, self.offsets[owners + 1] - starts, 0)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        return type(self)(offsets, self.table.take(np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)))


class Training:
    """A fold's training data. Each part is read when a model first asks for it."""

    def __init__(self, window: Window, split: Split, tables: Mapping[str, pa.Table]) -> None:
        self.window, self.split, self._tables = window, split, tables
        self._shared: dict[Hashable, Any] = {}

    @cached_property
    def user_ids(self) -> Ids:
        return self._tables["_users"]["user_id"].combine_chunks()

    @cached_property
    def items(self) -> pa.Table:
        """The catalogue: item_id, title, text, categories, vector, the first `category`, and any `extra_` columns."""
        return self._tables["_catalogue"]

    @cached_property
    def item_ids(self) -> Ids:
        return self.items["item_id"].combine_chunks()

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @cached_property
    def events(self) -> Histories:
        """Every training event, by user. The table also has `user`, `exposure` and any `extra_` columns."""
        table = self._tables["_train"].combine_chunks()
        return Histories(offsets_of(table["user"].to_numpy(), self.n_users), table)

    @cached_property
    def log(self) -> EventLog:
        """Every training event on an item: its user's row, item, time, type, value and weight."""
        return EventLog.of(self.events.owner, self.events.table, (self.n_users, self.n_items))

    @cached_property
    def eligible(self) -> Mask:
        """Whether the study's rules allow each item in a list."""
        is_stated = "eligible" in self.items.column_names
        allowed = self.items["eligible"].to_numpy() if is_stated else np.ones(self.n_items, bool)
        allowed.flags.writeable = False
        return allowed

    @cached_property
    def listable(self) -> csr_array | None:
        """The eligible items as the `candidates` of all queries. None where that is every item."""
        return None if self.eligible.all() else csr_array(self.eligible[None])

    @cached_property
    def seen(self) -> csr_array:
        """Users by items. Every pair with an event is stored, with weight 0 if none was a positive."""
        offsets = offsets_of(self._of_pairs("user").to_numpy(), self.n_users).astype(np.int32)
        entries = (self._of_pairs("weight").to_numpy().copy(), self._of_pairs("item").to_numpy().copy(), offsets)
        pa.default_memory_pool().release_unused()
        return csr_array(entries, shape=(self.n_users, self.n_items))

    @cached_property
    def positives(self) -> csr_array:
        """Users by items: the greatest weight among each pair's positives."""
        if self.seen.data.all():
            return self.seen
        positives = self.seen.copy()
        positives.eliminate_zeros()
        return positives

    @cached_property
    def positives_by_item(self) -> csr_array:
        return self.positives.T.tocsr()

    @cached_property
    def last_positive(self) -> Ints:
        """When each entry of `positives` last happened."""
        return microseconds(self._of_pairs("last_positive"))[self.seen.data > 0]

    @cached_property
    def popularity(self) -> Ints:
        """The number of distinct users with a positive on each item."""
        return np.bincount(self.positives.indices, minlength=self.n_items)

    @cached_property
    def exposure(self) -> Ints:
        """The number of training events on each item, positive or not."""
        items, events = (self._of_pairs(column).to_numpy() for column in ("item", "events"))
        return np.bincount(items, events, self.n_items).astype(np.int64)

    @cached_property
    def most_popular(self) -> Ints:
        return np.argsort(-self.popularity, kind="stable").astype(np.int32)

    @cached_property
    def cutoff(self) -> int:
        """The moment at which training ends."""
        if self.window.start:
            return int(self.window.start.timestamp()) * 1_000_000
        return int(self.last_positive.max(initial=0)) + 1

    def newest(self, days: float) -> Ints:
        """The items that were introduced within so many days before the cutoff, the latest first."""
        introduced = self._tables["_introduced"]
        is_new = self.cutoff - microseconds(introduced["time"]) <= days * DAY
        return introduced["item"].to_numpy()[is_new]

    def private_copy(self, **replaced: pa.Table) -> "Training":
        """The same data, or that with some tables replaced, sharing no array that can be changed."""
        return Training(self.window, self.split, ChainMap(replaced, self._tables))  # type: ignore[arg-type]

    def with_events_of(self, users: Ints) -> "Training":
        """A copy with these users' events alone, which spares reading everyone's."""
        return self.private_copy(
            _train=read_part(self._tables, "_train", ["user", *EVENT_COLUMNS], pc.field("user").isin(users))
        )

    def _of_pairs(self, column: str) -> pa.ChunkedArray:
        return read_part(self._tables, "_pairs", [column])[column]

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Work that several variants have in common. Only the latest is kept, to bound memory."""
        if key not in self._shared:
            self._shared.clear()
            self._shared[key] = compute()
        return self._shared[key]
