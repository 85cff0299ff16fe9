"""From any family's scores to lists: seen items, ties, the fallback, the rules and the top k, in bounded memory."""

from typing import Any, NamedTuple

import numpy as np

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.models.core.base import Recommender
from recsys_pipeline.models.core.rules import ListRules
from recsys_pipeline.models.core.scored_block import ScoredBlock
from recsys_pipeline.models.kernels.sparse_scores import is_large
from recsys_pipeline.splits.queries import Queries

BLOCK_CELLS = 16_000_000  # scores held at once
BLOCK_QUERIES = 2048
SPARSE_BLOCK_QUERIES = 256  # at least, for a model that scores only its candidates
FEWEST_FOR_VECTORS = 32  # queries. For fewer, picking out the items' vectors costs more than it saves


class Lists(NamedTuple):
    items: Ints  # queries by depth, with -1 after a list's end
    scores: Floats
    is_fallback: Mask  # whether the model did not choose the item
    cut_short: Mask  # for each query, whether the rules have left it fewer items
    has_nan: bool = False  # whether any score was NaN, which counts as no opinion

    @property
    def chosen(self) -> Ints:
        """How many of each list's items are the model's own."""
        return (~self.is_fallback).sum(axis=1)

    def take(self, rows: Ints) -> "Lists":
        return Lists(self.items[rows], self.scores[rows], self.is_fallback[rows], self.cut_short[rows], self.has_nan)


def block_size(n_items: int) -> int:
    return max(1, min(BLOCK_QUERIES, BLOCK_CELLS // n_items))


def recommend(
    model: Recommender[Any],
    queries: Queries,
    depth: int,
    rules: ListRules | None = None,
    top: int | None = None,
    without_seen: bool = False,
) -> Lists:
    """Each query's best items, filled up with the most popular where the model has no opinion.

    The `rules` hold for the `top` places, or else for all. `without_seen` overrules a split that allows repeats.
    """
    if queries.anchors is not None:
        pages, page_of = queries.pages
        return recommend(model, pages, depth, rules, top).take(page_of)
    train, shape, top = queries.train, (len(queries), depth), top or depth
    items, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
    is_fallback, cut_short, has_nan = np.empty(shape, bool), np.zeros(len(queries), bool), False
    start, size = 0, block_size(train.n_items)
    among = _open_to_vectors(model, queries)
    if model.scores_sparsely or among is not None:
        size = max(size, min(SPARSE_BLOCK_QUERIES, BLOCK_QUERIES))
    for asked in queries.blocks(size):
        rows = slice(start, start + len(asked))
        block = ScoredBlock(model, asked, among, without_seen or not train.split.allows_repeats)
        items[rows], scores[rows], is_fallback[rows] = rules.best(block, top, depth) if rules else block.best(depth)
        if rules and (is_empty := items[rows, :top] < 0).any():
            cut_short[rows] = (is_empty & (block.best(top)[0] >= 0)).any(axis=1)
        has_nan, start = has_nan or block.has_nan, start + len(asked)
    return Lists(items, scores, is_fallback, cut_short, has_nan)


def _open_to_vectors(model: Recommender[Any], queries: Queries) -> Ints | None:
    """The items that a list may hold, if it pays to make the lists from the model's vectors."""
    train, candidates = queries.train, queries.candidates
    has_own_candidates = candidates is not None and candidates.shape[0] > 1
    if len(queries) < FEWEST_FOR_VECTORS or not is_large(train.n_items) or has_own_candidates:
        return None
    vectors = model.dot_product_vectors(queries.take(np.arange(1)))
    if vectors is None or not np.isfinite(vectors.items.sum()):  # a fit that diverged is reported from its scores
        return None
    trained = np.flatnonzero(vectors.popularity)
    return trained if candidates is None else np.intersect1d(trained, candidates.indices)
