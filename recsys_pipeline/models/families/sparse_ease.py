"""EASE for catalogues whose item-by-item matrix would not fit in memory.

Column j of EASE's weights is a ridge regression of item j on all other items. Here it is one on a block of related
items, whose small inverse serves all of the block's targets, and only its largest weights are kept. The idea is that of
Steck's sparse approximation (Markov Random Fields for Collaborative Filtering, 2019).
"""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.linalg import cho_factor, cho_solve

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.models.core.base import Config, Size
from recsys_pipeline.models.core.item_weights import ItemWeights
from recsys_pipeline.models.kernels.gram import RELATED, Block, item_blocks, weights_matrix
from recsys_pipeline.splits.training import Training


class SparseEaseConfig(Config):
    regularization: PositiveFloat = 250.0
    neighbours: PositiveInt = 500  # weights kept for each item
    block_items: int = Field(500, ge=2)  # larger is closer to dense EASE, and slower


class SparseEase(ItemWeights[SparseEaseConfig]):
    Config = SparseEaseConfig

    def memory(self, size: Size) -> int:
        block = min(self.config.block_items, size.items)
        weights = size.items * min(self.config.neighbours, block)
        return 24 * block**2 + 48 * weights + 8 * RELATED * size.items + 32 * size.pairs

    def fit(self, train: Training) -> None:
        blocks = item_blocks(train.positives_by_item, self.config.block_items)
        self.weights = weights_matrix([self._regress(block) for block in blocks], train.n_items)

    def _regress(self, block: Block) -> tuple[Ints, Ints, Floats]:
        gram, targets = block.gram, np.arange(block.n_targets)
        # The floor keeps a tiny penalty from drowning in float32's rounding.
        gram[np.diag_indices_from(gram)] += np.maximum(self.config.regularization, 1e-4 * gram.diagonal())
        factor = cho_factor(gram.T, overwrite_a=True, check_finite=False)
        inverse = cho_solve(factor, np.eye(len(gram), block.n_targets, dtype=np.float32), check_finite=False).T
        weights = inverse / -inverse[targets, targets][:, None]
        weights[targets, targets] = 0
        count = min(self.config.neighbours, len(gram))
        kept = np.argpartition(-np.abs(weights), count - 1, axis=1)[:, :count]
        return block.items[targets], block.items[kept].astype(np.int32), np.take_along_axis(weights, kept, axis=1)
