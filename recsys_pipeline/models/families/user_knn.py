"""What the most similar users liked."""

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.kernels.neighbours import nearest
from recsys_pipeline.models.kernels.sparse_scores import scaled_columns, scaled_rows, weighted_sum
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class UserKnnConfig(Config):
    neighbours: PositiveInt = 100
    idf: NonNegativeFloat = 0.0  # the power of an item's rarity with which sharing it counts
    damping: float = Field(0.5, ge=0, le=1)  # 0.5 is the cosine; higher trusts very active users less
    sharpness: PositiveFloat = 1.0  # the power of a neighbour's similarity; higher favours the nearest


class UserKnn(Recommender[UserKnnConfig]):
    Config = UserKnnConfig
    scores_sparsely = True

    def memory(self, size: Size) -> int:
        return 40 * size.pairs + 40 * (size.users + size.items)

    def fit(self, train: Training) -> None:
        users = np.diff(train.positives_by_item.indptr)
        rarity = np.log1p(train.n_users / np.maximum(users, 1)) ** self.config.idf
        lengths = (train.positives.power(2) @ rarity).clip(1e-12)
        self._users_by_item = scaled_columns(
            scaled_rows(train.positives_by_item, rarity), lengths**-self.config.damping
        )
        self._positives = train.positives

    def score(self, queries: Queries) -> Scores:
        similarity = other_users(queries.positives, self._users_by_item, queries, self.config.neighbours)
        similarity.data **= self.config.sharpness
        return weighted_sum(similarity, self._positives)


def other_users(profiles: csr_array, users_by_item: csr_array, queries: Queries, count: int) -> csr_array:
    """Queries by users: the `count` greatest products, leaving out the query's user. The nearest has 1."""
    found = nearest(profiles, users_by_item, min(count, users_by_item.shape[1]) + 1)
    is_other = (found.items != queries.user[:, None]) & (found.items >= 0)
    found.items[~is_other | (is_other.cumsum(axis=1) > count)] = -1
    greatest: Floats = found.similarity.max(axis=1, where=is_other, initial=1e-30)
    return scaled_rows(found.matrix(users_by_item.shape[1]), 1 / greatest.astype(float))
