"""Which events show interest in an item, and whose sequence they belong to."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.arrays import Floats, Ints, Mask, offsets_of
from recsys_pipeline.splits.next_purchase import PURCHASE, VIEW
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import DAY, Histories, Training

FAINTEST = 0.01  # the oldest events still count a little


def by_session(train: Training) -> bool:
    return train.split.protocol == "next-purchase"


def is_event(events: Histories, *names: str) -> Mask:
    return pc.is_in(events.table["event"], pa.array(names)).to_numpy()


def interests(train: Training, events: Histories) -> Histories:
    """The positives. In a shop's sessions, views and purchases count whatever the relevance rule says."""
    keep = events.column("weight") > 0
    if by_session(train):
        keep = keep | is_event(events, VIEW, PURCHASE)
    keep = keep & (events.column("item") >= 0)
    return Histories(offsets_of(events.owner[keep], len(events.offsets) - 1), events.table.filter(keep))


def training_sequences(train: Training) -> Histories:
    """Interests by session where sessions are the queries, and otherwise by user."""
    events = interests(train, train.events)
    if not by_session(train):
        return events
    sessions, owner = np.unique(events.column("session"), return_inverse=True)
    return Histories(offsets_of(owner, len(sessions)), events.table.take(np.lexsort((events.time, owner))))


def query_sequences(queries: Queries) -> Histories:
    """What corresponds to `training_sequences` for each query."""
    return interests(queries.train, queries.context if by_session(queries.train) else queries.history)


def decay(age: Ints, half_life_days: float) -> Floats:
    return np.maximum(0.5 ** (np.maximum(age, 0) / DAY / half_life_days), FAINTEST).astype(np.float32)
