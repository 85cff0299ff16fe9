"""A seeded shuffle: the floor for every comparison."""

import numpy as np

from recsys_pipeline.arrays import Floats, Hashes, hash_ids, mix
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.core.base import Config, Recommender, Size
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Training


class Random(Recommender[Config]):
    """Scores come from the ids, so a list does not depend on which other queries there are."""

    needs_positives = False
    uses_weights = False

    def memory(self, size: Size) -> int:
        return 200 * size.items

    def fit(self, train: Training) -> None:
        self._items = mix(hash_ids(train.item_ids), self.config.seed)

    def score(self, queries: Queries) -> Floats:
        return uniform(queries.hashes, self._items)


@kernel()
def uniform(queries: Hashes, items: Hashes) -> Floats:
    """For each pair of hashes, a number in [0, 1)."""
    scores = np.empty((len(queries), len(items)), np.float32)
    for query in range(len(queries)):
        for item in range(len(items)):
            mixed = (queries[query] ^ items[item]) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
            scores[query, item] = np.int32(mixed >> np.uint64(40)) * np.float32(2.0**-24)
    return scores


def plain_uniform(queries: Hashes, items: Hashes) -> Floats:
    mixed = (queries[:, None] ^ items) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 32)) * np.uint64(0x94D049BB133111EB)
    return (mixed >> 40) / 2**24
