"""What families that learn a sparse item-by-item matrix have in common."""

from scipy.sparse import csr_array

from recsys_pipeline.models.core.base import C, Recommender, Scores, State
from recsys_pipeline.models.kernels.sparse_scores import weighted_sum
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class ItemWeights(Recommender[C]):
    scores_sparsely = True
    counts_untrained_items = False
    weights: csr_array  # what liking the row's item says for the column's

    def score(self, queries: Queries) -> Scores:
        return weighted_sum(queries.positives, self.weights)

    def state(self) -> State:
        return {"weights": self.weights.data, "items": self.weights.indices, "offsets": self.weights.indptr}

    def restore(self, train: Training, state: State) -> None:
        entries = (state["weights"], state["items"], state["offsets"])
        self.weights = csr_array(entries, shape=(train.n_items, train.n_items))
