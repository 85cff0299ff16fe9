"""The first stage: each query's candidates and their features. All that is learnt here comes from history."""

from typing import NamedTuple

import numpy as np

from recsys_pipeline.arrays import Floats, Ints, offsets_of
from recsys_pipeline.models.core.content_vectors import ContentConfig, content_vectors, has_content
from recsys_pipeline.models.core.interests import decay, interests, is_event
from recsys_pipeline.models.families.item_graph import EDGES, ItemGraph, ItemGraphConfig
from recsys_pipeline.models.families.two_stage.gathering import gather
from recsys_pipeline.models.kernels.neighbours import Neighbours, nearest_vectors
from recsys_pipeline.models.kernels.sparse_scores import parts
from recsys_pipeline.splits.next_purchase import PURCHASE
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import DAY, Training

SOURCES = ("own", "graph", "content", "popular")
VOTES = (*EDGES, "content")
OWN = ("own_days_ago", "own_events", "own_recent_events", "own_purchases", "own_place")
ITEM = ("users", "trend_3_days", "trend_14_days", "momentum", "purchases", "purchase_rate", "repeat_rate")
FEATURES = (*VOTES, "graph", "graph_share", "place", *OWN, *ITEM, "query_items")


class Candidates(NamedTuple):
    items: Ints  # queries by places, with -1 after the last
    source: Ints  # the first of `SOURCES` that offered each
    features: Floats


class Retriever:
    def __init__(self, history: Training, quotas: list[int], half_life_days: float) -> None:
        self._quotas = np.array(quotas)
        self.last_event = int(history.events.time.max())
        self._graph = ItemGraph(ItemGraphConfig(half_life_days=half_life_days))
        self._graph.fit(history)
        alike = Neighbours(np.full_like(self._graph.edges[0].items, -1), self._graph.edges[0].similarity)
        if quotas[SOURCES.index("content")] and has_content(history.items):
            alike = nearest_vectors(content_vectors(history, ContentConfig()), alike.items.shape[1])
        self._edges = tuple(map(np.stack, zip(*self._graph.edges, alike, strict=True)))
        self._statistics = _item_statistics(history)
        self._popular = np.argsort(-self._statistics[:, ITEM.index("trend_14_days")], kind="stable").astype(np.int32)

    def retrieve(self, queries: Queries) -> Candidates:
        shape = (len(queries), self._quotas.sum())
        found = Candidates(
            np.full(shape, -1, np.int32), np.zeros(shape, np.int8), np.zeros((*shape, len(FEATURES)), np.float32)
        )
        seen, barred = parts(queries.seen), not queries.train.split.allows_repeats
        starts = parts(self._graph.starting_points(queries))
        learnt = (*self._edges, self._graph.weights, self._statistics, self._popular)
        gather(starts, _own_items(queries), seen, barred, learnt, self._quotas, tuple(found))  # type: ignore[arg-type]
        return found


def _item_statistics(history: Training) -> Floats:
    events = interests(history, history.events)
    item, age = events.column("item"), history.cutoff - events.time

    def total(weights: Floats | None) -> Floats:
        return np.bincount(item, weights, history.n_items).astype(float)

    count, purchases, users = total(None), total(is_event(events, PURCHASE).astype(float)), history.popularity
    quick, slow = total(0.5 ** (age / DAY / 3)), total(0.5 ** (age / DAY / 14))
    rate = (purchases + 20 * purchases.sum() / max(count.sum(), 1)) / (count + 20)
    columns = [users, quick, slow, quick / (slow + 1), purchases, rate, count / (users + 5)]
    return np.column_stack(columns).astype(np.float32)


def _own_items(queries: Queries) -> tuple[Ints, Ints, Floats]:
    """Each query's distinct items, latest first, with the features `OWN`."""
    events, n_items = interests(queries.train, queries.history), queries.train.n_items
    pairs, pair = np.unique(events.owner.astype(np.int64) * n_items + events.column("item"), return_inverse=True)
    age, latest = queries.time[events.owner] - events.time, np.full(len(pairs), np.inf)
    np.minimum.at(latest, pair, age / DAY)
    sums = [np.bincount(pair, counted, len(pairs)) for counted in (None, decay(age, 30), is_event(events, PURCHASE))]
    owner, order = pairs // n_items, np.lexsort((latest, pairs // n_items))
    offsets = offsets_of(owner, len(queries))
    features = np.column_stack(
        [latest[order], *(total[order] for total in sums), np.arange(len(pairs)) - offsets[owner]]
    )
    return offsets, (pairs % n_items)[order].astype(np.int32), features.astype(np.float32)
