"""SLIM (Ning and Karypis, 2011): each item as a sparse, non-negative regression on its neighbours.

For item j it minimises |x_j - X w|^2 / 2 + l2 |w|^2 / 2 + l1 |w|, with w >= 0 and w_j = 0.
"""

from collections.abc import Hashable, Iterable

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from recsys_pipeline.models.core.base import Config, Size
from recsys_pipeline.models.core.item_weights import ItemWeights
from recsys_pipeline.models.kernels.gram import RELATED, Block, item_blocks, weights_matrix
from recsys_pipeline.models.kernels.slim_solver import regress
from recsys_pipeline.splits.training import Training

WHOLE_ITEMS = 10_000  # up to here X'X is held whole, and shared between variants
BLOCK_ITEMS = 2000


class SlimConfig(Config):
    l1: NonNegativeFloat = 0.5  # higher leaves fewer weights
    l2: NonNegativeFloat = 250.0
    neighbours: PositiveInt = 200  # the items that each item is regressed on
    iterations: PositiveInt = 30  # at most


class Slim(ItemWeights[SlimConfig]):
    Config = SlimConfig

    @property
    def shares(self) -> Hashable:
        return "slim"

    def memory(self, size: Size) -> int:
        block = size.items if size.items <= WHOLE_ITEMS else BLOCK_ITEMS
        weights = size.items * min(self.config.neighbours, block)
        return 8 * block**2 + 48 * weights + 8 * RELATED * size.items + 32 * size.pairs

    def fit(self, train: Training) -> None:
        config, columns = self.config, []
        for block in self._blocks(train):
            count = min(config.neighbours, len(block.items))
            predictors, weights = regress(block.gram, block.n_targets, count, config.l1, config.l2, config.iterations)
            columns.append((block.items[: block.n_targets], block.items[predictors], weights))
        self.weights = weights_matrix(columns, train.n_items)

    def _blocks(self, train: Training) -> Iterable[Block]:
        if np.count_nonzero(train.popularity) > WHOLE_ITEMS:
            return item_blocks(train.positives_by_item, BLOCK_ITEMS)
        return train.shared(self.shares, lambda: list(item_blocks(train.positives_by_item, WHOLE_ITEMS)))
