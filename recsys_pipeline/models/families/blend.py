"""A blend of other variants' lists by reciprocal rank, with a penalty on popular items.

An item's score is the sum over the lists that hold it of weight / (rank_offset + rank), divided by
(1 + the item's users) to the power `popularity_penalty`. Ranks need no common scale, so any families can be blended.
A popularity penalty on another family is a blend of that one variant.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Ids, Ints, positions
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.kernels.sparse_scores import as_scores, scaled_columns
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class BlendConfig(Config):
    variants: tuple[str, ...] = Field(("ease", "item_knn"), min_length=1)
    weights: tuple[PositiveFloat, ...] | None = None  # default: all equal
    rank_offset: NonNegativeFloat = 10.0  # higher lets agreement between lists count for more than a high place
    popularity_penalty: float = Field(0.0, ge=-4, le=4)

    @model_validator(mode="after")
    def _has_a_weight_for_each_variant(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.variants):
            raise ValueError(f"there are {len(self.variants)} variants and {len(self.weights)} weights. Give one each.")
        return self


class Blend(Recommender[BlendConfig]):
    """In a study it reads its members' stored lists. Elsewhere, as in a server, it fits them and makes those lists."""

    Config = BlendConfig
    list_parameters = ("variants", "weights")
    needs_positives = False
    scores_sparsely = True

    def __init__(self, config: BlendConfig, members: Sequence[Recommender[Any]], depth: int) -> None:
        super().__init__(config)
        self.members, self._depth = members, depth
        self.uses_fallback = any(member.uses_fallback for member in members)
        self._stored: tuple[Ids, Sequence[Ints]] | None = None

    @property
    def needs_times(self) -> bool:
        return any(member.needs_times for member in self.members)

    @property
    def version(self) -> str:
        return fingerprint(super().version, [member.version for member in self.members])

    def memory(self, size: Size) -> int:
        return sum(member.memory(size) for member in self.members)

    def fit(self, train: Training) -> None:
        for member in self.members:
            member.fit(train)

    def reuse(self, query_ids: Ids, lists: Sequence[Ints]) -> None:
        """In place of `fit`: each member's items for these queries, with -1 for those of the fallback."""
        self._stored = query_ids, lists

    def score(self, queries: Queries) -> Scores:
        config, train = self.config, queries.train
        total = csr_array((len(queries), train.n_items))
        for items, weight in zip(self._lists(queries), config.weights or [1.0] * len(self.members), strict=True):
            query, place = np.nonzero(items >= 0)
            total += csr_array((weight / (config.rank_offset + place + 1), (query, items[query, place])), total.shape)
        return as_scores(scaled_columns(total, (1.0 + train.popularity) ** -config.popularity_penalty))

    def _lists(self, queries: Queries) -> list[Ints]:
        if self._stored:
            query_ids, stored = self._stored
            rows = positions(queries.ids, query_ids)
            return [items[rows] for items in stored]
        made = [recommend(member, queries, self._depth) for member in self.members]
        return [np.where(lists.is_fallback, -1, lists.items) for lists in made]
