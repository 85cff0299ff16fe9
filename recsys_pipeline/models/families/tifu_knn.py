"""TIFU-KNN (Hu et al., 2020): a user's decayed item frequencies, mixed with those of the most similar users.

A basket is a session. Neighbours are found by cosine, where the paper has Euclidean distance: that is smallest to
users who bought almost nothing, and cannot be searched sparsely.
"""

from collections.abc import Hashable

import numpy as np
from pydantic import Field, PositiveInt
from scipy.sparse import csr_array, eye_array, hstack, vstack

from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.core.interests import interests, runs_from_the_end, strengths
from recsys_pipeline.models.families.user_knn import other_users
from recsys_pipeline.models.kernels.sparse_scores import scaled_rows, weighted_sum
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Histories, Training


class TifuKnnConfig(Config):
    neighbours: PositiveInt = 300
    groups: PositiveInt = 7  # into which a user's baskets are cut, in order
    basket_decay: float = Field(0.9, gt=0, le=1)  # what a basket weighs beside the next one
    group_decay: float = Field(0.7, gt=0, le=1)  # what a group weighs beside the next one
    alpha: float = Field(0.7, ge=0, le=1)  # the share of the user's own frequencies


class TifuKnn(Recommender[TifuKnnConfig]):
    Config = TifuKnnConfig
    needs_positives = False
    scores_sparsely = True

    @property
    def needs_times(self) -> bool:
        return True

    @property
    def shares(self) -> Hashable:
        return "tifu_knn", self.config.groups, self.config.basket_decay, self.config.group_decay

    def memory(self, size: Size) -> int:
        return 160 * size.events

    def fit(self, train: Training) -> None:
        def profiles() -> tuple[csr_array, csr_array]:
            users = self.frequencies(train, train.events)
            lengths = np.sqrt(users.power(2).sum(axis=1)).clip(1e-12)
            return users, scaled_rows(users, 1 / lengths).T.tocsr()

        self._users, self._users_by_item = train.shared(self.shares, profiles)

    def score(self, queries: Queries) -> Scores:
        alpha, frequencies = self.config.alpha, self.frequencies(queries.train, queries.history)
        neighbours = other_users(frequencies, self._users_by_item, queries, self.config.neighbours)
        found = np.diff(neighbours.indptr)
        neighbours.data[:] = (1 - alpha) / np.repeat(found, found)
        shares = hstack([neighbours, alpha * eye_array(len(queries), format="csr")], format="csr")
        return weighted_sum(shares, vstack([self._users, frequencies], format="csr"))

    def frequencies(self, train: Training, events: Histories) -> csr_array:
        """Owners by items: the mean over groups of the mean over each group's baskets, with both decays."""
        config, events = self.config, interests(train, events)
        age = runs_from_the_end(events, events.column("session"))  # in baskets
        baskets = age[events.offsets[events.owner]] + 1
        groups = np.minimum(baskets, config.groups)
        # Where baskets do not divide evenly, the latest groups have one more.
        size, larger = np.divmod(baskets, groups)
        is_in_larger = age < larger * (size + 1)
        group_age = np.where(is_in_larger, age // (size + 1), (age - larger) // size)
        weight = config.basket_decay**age * config.group_decay**group_age / (size + is_in_larger) / groups
        weight = (weight * strengths(events)).astype(np.float32)
        # An item counts once in a basket, at its greatest weight.
        item, basket = events.column("item"), np.cumsum(np.diff(age, prepend=0) != 0) + events.owner.astype(np.int64)
        order = np.argsort(-weight, kind="stable")
        once = order[np.unique((basket * train.n_items + item)[order], return_index=True)[1]]
        return csr_array(
            (weight[once], (events.owner[once], item[once])), shape=(len(events.offsets) - 1, train.n_items)
        )
