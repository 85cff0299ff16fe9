"""From any family's scores to lists: seen items, ties, the fallback and the top k, in bounded memory."""

from typing import Any, NamedTuple

import numpy as np

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.models.base import Recommender
from recsys_pipeline.models.selection import fill_lists
from recsys_pipeline.splits.queries import Queries

BLOCK_CELLS = 16_000_000  # scores held at once
BLOCK_QUERIES = 2048


class Lists(NamedTuple):
    items: Ints  # queries by depth, with -1 after a list's end
    scores: Floats
    chosen: Ints  # how many leading items are the model's own; the rest are the fallback

    @property
    def is_fallback(self) -> Mask:
        return np.arange(self.items.shape[1]) >= self.chosen[:, None]


def block_size(n_items: int) -> int:
    return max(1, min(BLOCK_QUERIES, BLOCK_CELLS // n_items))


def recommend(model: Recommender[Any], queries: Queries, depth: int) -> Lists:
    """Each query's best items, filled up with the most popular where the model has no opinion."""
    train, shape = queries.train, (len(queries), depth)
    lists = Lists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(len(queries), np.int32))
    start = 0
    for block in queries.blocks(block_size(train.n_items)):
        rows, nothing = slice(start, start + len(block)), np.zeros(len(block) + 1, np.int32)
        cold = np.diff((block.positives if model.needs_positives else block.seen).indptr) == 0
        excluded = (nothing, nothing[:0]) if train.split.allows_repeats else _rows(block.seen)
        candidates = (nothing[:1], nothing[:0]) if block.candidates is None else _rows(block.candidates)
        cold &= model.uses_fallback
        scores = np.zeros((1, train.n_items), np.float32) if cold.all() else _scores(model, block)
        out = (lists.items[rows], lists.scores[rows], lists.chosen[rows])
        fill_lists(scores, cold, excluded, candidates, train.most_popular, out)
        start += len(block)
    if not model.uses_fallback:
        lists.items[lists.is_fallback] = -1
    return lists


def _scores(model: Recommender[Any], block: Queries) -> Floats:
    scores, expected = np.asarray(model.score(block)), (len(block), block.train.n_items)
    if scores.shape != expected:
        raise ValueError(f"score() gave an array of shape {scores.shape}, not queries by items {expected}")
    if scores.strides[0] == 0:  # one row, broadcast to all queries
        scores = scores[:1]
    return np.require(scores, np.float32, ["C", "W"])


def _rows(matrix: Any) -> tuple[Ints, Ints]:
    return matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)
