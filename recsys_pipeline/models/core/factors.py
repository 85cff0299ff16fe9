"""What families with a vector for each user and item have in common."""

from abc import abstractmethod

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import C, Recommender, State
from recsys_pipeline.models.kernels.products import Vectors
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class FactorModel(Recommender[C]):
    user_factors: Floats
    item_factors: Floats

    @abstractmethod
    def fold_in(self, positives: csr_array) -> Floats:
        """Vectors for queries that bring events of their own, such as new sessions."""

    def dot_product_vectors(self, queries: Queries) -> Vectors:
        vectors, popularity = self.user_factors[queries.user], queries.train.popularity
        has_opinion = np.ones(len(queries), bool)
        if len(fresh := np.flatnonzero(np.diff(queries.context.offsets))):
            vectors[fresh] = self.fold_in(positives := queries.positives[fresh])
            has_opinion[fresh] = positives @ popularity > 0  # an item that nobody has taken has no vector
        return Vectors(vectors, self.item_factors, popularity, has_opinion)

    def score(self, queries: Queries) -> Floats:
        return FactorModel.dot_product_vectors(self, queries).scores()

    def state(self) -> State:
        return {"users": self.user_factors, "items": self.item_factors}

    def restore(self, train: Training, state: State) -> None:
        self.user_factors, self.item_factors = state["users"], state["items"]
