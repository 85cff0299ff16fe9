"""A graph of items: viewed together, purchased together, and purchased after a view. Older edges fade."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Mask
from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.core.interests import before_the_last, decay, interests, is_event, training_sequences
from recsys_pipeline.models.kernels.neighbours import Neighbours, nearest, vote
from recsys_pipeline.splits.next_purchase import PURCHASE
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

EDGES = ("co_view", "co_purchase", "view_to_purchase")
SHRINKAGE = 2.0  # sessions' worth of doubt, so that an item seen once does not vote with certainty
EARLIER_VISITS = 0.5  # what all of a user's training events weigh together, beside the session's 1


class ItemGraphConfig(Config):
    neighbours: PositiveInt = 100  # for each kind of edge
    half_life_days: PositiveFloat = 30.0
    co_view: NonNegativeFloat = 1.0
    co_purchase: NonNegativeFloat = 0.5
    view_to_purchase: NonNegativeFloat = 2.0
    damping: float = Field(0.2, ge=0, le=1)  # higher favours the long tail


class ItemGraph(Recommender[ItemGraphConfig]):
    """Where a log has no purchases, every positive is a view."""

    Config = ItemGraphConfig
    needs_positives = False
    scores_sparsely = True

    def memory(self, size: Size) -> int:
        return 120 * size.items * self.config.neighbours + 120 * size.events

    def fit(self, train: Training) -> None:
        events, config = training_sequences(train), self.config
        item, bought = events.column("item"), is_event(events, PURCHASE)
        # A long session says less about any one pair of its items.
        weight = np.sqrt(decay(train.cutoff - events.time, config.half_life_days))
        weight = weight / np.sqrt(np.log2(1 + np.diff(events.offsets)))[events.owner]

        def matrix(rows: Mask) -> csr_array:
            """Owners by items, at each pair's latest event."""
            pair = events.owner[rows].astype(np.int64) * train.n_items + item[rows]
            last = np.flatnonzero(rows)[::-1][np.unique(pair[::-1], return_index=True)[1]]
            shape = (len(events.offsets) - 1, train.n_items)
            return csr_array((weight[last], (events.owner[last], item[last])), shape=shape)

        views, purchases = matrix(~bought), matrix(bought)
        self.edges = [self._edges(*pair) for pair in ((views, views), (purchases, purchases), (views, purchases))]
        self.weights = np.array([getattr(config, name) for name in EDGES], np.float32)
        weighted = [edges.similarity * weight for edges, weight in zip(self.edges, self.weights, strict=True)]
        items, similarity = np.hstack([edges.items for edges in self.edges]), np.hstack(weighted)
        order = np.argsort(items < 0, axis=1, kind="stable")
        self._all = Neighbours(np.take_along_axis(items, order, 1), np.take_along_axis(similarity, order, 1))

    def _edges(self, source: csr_array, target: csr_array) -> Neighbours:
        """About the chance of the target given the source."""
        leaving = source / (source.power(2).sum(axis=0) + SHRINKAGE)
        arriving = target / (target.power(2).sum(axis=0) + 1) ** self.config.damping
        return nearest(leaving.T.tocsr(), arriving.tocsr(), self.config.neighbours)

    def starting_points(self, queries: Queries) -> csr_array:
        """Queries by items: how much each of a query's own items counts."""
        shape, total = (len(queries), queries.train.n_items), []
        for events, share in ((queries.context, 1.0), (queries.train.events.take(queries.user), EARLIER_VISITS)):
            liked = interests(queries.train, events)
            weight = decay(before_the_last(liked), self.config.half_life_days)
            weight = share * weight / np.bincount(liked.owner, weight)[liked.owner]
            total.append(csr_array((weight, (liked.owner, liked.column("item"))), shape=shape))
        return total[0] + total[1]

    def score(self, queries: Queries) -> Scores:
        return vote(self.starting_points(queries), self._all, self._all.items.shape[1], queries.train.n_items)
