"""What families with a vector for each user and item have in common."""

from abc import abstractmethod

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.base import NO_OPINION, C, Recommender, State
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training

SMALLEST_PRODUCT = 4096  # scores


class FactorModel(Recommender[C]):
    user_factors: Floats
    item_factors: Floats

    @abstractmethod
    def fold_in(self, positives: csr_array) -> Floats:
        """Vectors for queries that bring events of their own, such as new sessions."""

    def score(self, queries: Queries) -> Floats:
        vectors = self.user_factors[queries.user]
        if len(fresh := np.flatnonzero(np.diff(queries.context.offsets))):
            vectors[fresh] = self.fold_in(queries.positives[fresh])
        # BLAS rounds a single row or a tiny product in another way, and then near ties would be served in another order
        # than they are exported. Its AVX2 kernels also round by a row's place, which no padding mends.
        rows = max(len(vectors), 2, SMALLEST_PRODUCT // len(self.item_factors))
        scores = (np.resize(vectors, (rows, vectors.shape[1])) @ self.item_factors.T)[: len(vectors)]
        scores[:, queries.train.popularity == 0] = NO_OPINION
        return scores

    def state(self) -> State:
        return {"users": self.user_factors, "items": self.item_factors}

    def restore(self, train: Training, state: State) -> None:
        self.user_factors, self.item_factors = state["users"], state["items"]
