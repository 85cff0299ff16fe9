"""What every statistic starts from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.arrays import Floats, Ids, Mask
from recsys_pipeline.metrics.impressions import auc_by_user


class QueryValues(NamedTuple):
    """One fold's results. A variant's value is the sum of its numerators over the sum of the weights."""

    user_ids: Ids  # whose each query is
    numerators: Floats  # variants by queries
    weights: Floats  # 0 for an unknown query. Shaped like the numerators where variants differ in them.

    def where(self, kept: Mask) -> "QueryValues":
        """The other queries become unknown."""
        return QueryValues(self.user_ids, self.numerators * kept, self.weights * kept)

    def of_variants(self, rows: Sequence[int]) -> "QueryValues":
        weights = self.weights if self.weights.ndim == 1 else self.weights[list(rows)]
        return QueryValues(self.user_ids, self.numerators[list(rows)], weights)

    @property
    def known(self) -> int:
        return int(np.count_nonzero(np.atleast_2d(self.weights).any(axis=0)))


def uauc_values(labels: pa.Table, chances: Sequence[Floats], test: str) -> QueryValues:
    """For rankers, each user is a query."""
    rows = pc.equal(labels["part"], test).to_numpy()
    users = labels["user_id"].filter(rows).combine_chunks().dictionary_encode()
    user, label = users.indices.to_numpy(), labels["label"].to_numpy()[rows]
    by_ranker = [auc_by_user(user, label, chance[rows], len(users.dictionary)) for chance in chances]
    return QueryValues(users.dictionary, np.vstack([auc.numerators for auc in by_ranker]), by_ranker[0].weights)
