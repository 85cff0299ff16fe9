"""Events as plain arrays, for users' own models."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints


@dataclass(frozen=True)
class EventLog:
    """The events on catalogue items, ordered by row, time and item. Each array has an entry for each, and is read-only.

    Attributes:
        row: the user's row in the training data, or the query's place among the queries.
        item: the item's column.
        time: in UTC, as `datetime64[us]`. NaT in a log without times.
        event: the event's type, or None.
        value: NaN where there is none.
        weight: the training weight, which is 0 unless the event is a positive.
        shape: the number of rows and of items.
    """

    row: Ints
    item: Ints
    time: NDArray[np.datetime64]
    event: NDArray[Any]
    value: Floats
    weight: Floats
    shape: tuple[int, int]

    @classmethod
    def of(cls, rows: Ints, events: pa.Table, shape: tuple[int, int]) -> Self:
        has_item = events["item"].to_numpy() >= 0
        columns = {name: events[name].to_numpy()[has_item] for name in ("item", "time", "event", "value", "weight")}
        columns["row"] = rows[has_item]
        for array in columns.values():
            array.flags.writeable = False
        return cls(**columns, shape=shape)

    def __len__(self) -> int:
        return len(self.row)

    def counts(self, event: str | None = None) -> csr_array:
        """Rows by items: the number of events, of all types or of one."""
        return self.totals(np.ones(len(self)) if event is None else self.event == event)

    def totals(self, amounts: NDArray[Any]) -> csr_array:
        """Rows by items: the sum of an amount for each event, such as `value`. NaN counts as 0."""
        matrix = csr_array((np.nan_to_num(np.asarray(amounts, float)), (self.row, self.item)), shape=self.shape)
        matrix.eliminate_zeros()
        return matrix
