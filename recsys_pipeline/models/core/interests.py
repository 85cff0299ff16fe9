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
    return train.split.asks_by_session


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


def ages(train: Training, events: Histories) -> Ints:
    """How long before the cutoff each event lies. Without windows, each owner's last event is its cutoff."""
    return train.cutoff - events.time if train.split.has_windows else before_the_last(events)


def before_the_last(events: Histories) -> Ints:
    """How long before its owner's last event each event lies."""
    return events.time[events.offsets[events.owner + 1] - 1] - events.time


def starts_a_run(events: Histories, *columns: Ints) -> Mask:
    """Whether each event is its owner's first, or differs from the one before it in any of these columns."""
    starts = np.zeros(len(events.owner), bool)
    starts[:1] = True
    for column in (events.owner, *columns):
        starts[1:] |= column[1:] != column[:-1]
    return starts


def runs_from_the_end(events: Histories, column: Ints) -> Ints:
    """0 for an owner's last run of equal values, 1 for the run before it, and so on."""
    run = np.cumsum(starts_a_run(events, column))
    return run[events.offsets[events.owner + 1] - 1] - run


def strengths(events: Histories) -> Floats:
    """The weight of each of these interests. One that is no positive, such as a view in a shop, has 1."""
    weight = events.column("weight")
    return np.where(weight > 0, weight, 1)


def decay(age: Ints, half_life_days: float) -> Floats:
    return np.maximum(0.5 ** (np.maximum(age, 0) / DAY / half_life_days), FAINTEST).astype(np.float32)
