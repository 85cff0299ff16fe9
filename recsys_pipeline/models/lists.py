"""From any family's scores to lists: seen items, ties, the fallback and the top k, in bounded memory."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.models.base import Recommender, Scores
from recsys_pipeline.models.products import best_products
from recsys_pipeline.models.selection import fill_lists
from recsys_pipeline.models.sparse_scores import is_large
from recsys_pipeline.splits.queries import Queries

BLOCK_CELLS = 16_000_000  # scores held at once
BLOCK_QUERIES = 2048
SPARSE_BLOCK_QUERIES = 256  # at least, for a model that scores only its candidates
FEWEST_FOR_VECTORS = 32  # queries. For fewer, picking out the items' vectors costs more than it saves


class Lists(NamedTuple):
    items: Ints  # queries by depth, with -1 after a list's end
    scores: Floats
    chosen: Ints  # how many leading items are the model's own; the rest are the fallback
    has_nan: bool = False  # whether any score was NaN, which counts as no opinion

    @property
    def is_fallback(self) -> Mask:
        return np.arange(self.items.shape[1]) >= self.chosen[:, None]


def block_size(n_items: int) -> int:
    return max(1, min(BLOCK_QUERIES, BLOCK_CELLS // n_items))


def recommend(model: Recommender[Any], queries: Queries, depth: int) -> Lists:
    """Each query's best items, filled up with the most popular where the model has no opinion."""
    train, shape = queries.train, (len(queries), depth)
    lists = Lists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(len(queries), np.int32))
    start, size = 0, block_size(train.n_items)
    among = _open_to_vectors(model, queries)
    if model.scores_sparsely or among is not None:
        size = max(size, min(SPARSE_BLOCK_QUERIES, BLOCK_QUERIES))
    for block in queries.blocks(size):
        rows, nothing = slice(start, start + len(block)), np.zeros(len(block) + 1, np.int32)
        cold = np.diff((block.positives if model.needs_positives else block.seen).indptr) == 0
        excluded = (nothing, nothing[:0]) if train.split.allows_repeats else _rows(block.seen)
        candidates = (nothing[:1], nothing[:0]) if block.candidates is None else _rows(block.candidates)
        cold &= model.uses_fallback
        # With so many of a query's best items, its list is full whichever of them are excluded.
        enough = depth + np.diff(excluded[0])
        if cold.all():
            scores = _Scores(np.zeros((1, train.n_items), np.float32))
        elif among is not None and (vectors := model.dot_product_vectors(block)):
            scores = _scores(best_products(vectors, among, enough), block, enough)
        else:
            scores = _scores(model.score(block), block, enough)
        if np.isnan(scores.rounded.max(initial=0)):
            lists = lists._replace(has_nan=lists.has_nan or _has_nan(scores, cold))
        out = (lists.items[rows], lists.scores[rows], lists.chosen[rows])
        fill_lists(*scores, cold, excluded, candidates, train.most_popular, out)
        start += len(block)
    if not model.uses_fallback:
        lists.items[lists.is_fallback] = -1
    return lists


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


class _Scores(NamedTuple):
    """A block's scores as `fill_lists` takes them."""

    rounded: Floats
    precise: Floats | None = None
    stored: tuple[Ints, Ints] | None = None


def _scores(given: Scores, block: Queries, enough: Ints) -> _Scores:
    expected = (len(block), block.train.n_items)
    if np.shape(given) != expected:
        raise ValueError(f"score() gave an array of shape {np.shape(given)}, not queries by items {expected}")
    if issparse(given):
        matrix = csr_array(given, copy=True)
        if matrix.nnz > expected[1] and not matrix.has_sorted_indices:
            matrix = matrix.tocsc().tocsr()  # which sorts by counting, and so much faster
        matrix.sum_duplicates()  # which also sorts each row's items, as ties need
        scores, stored = matrix.data[None], _rows(matrix)
    else:
        scores, stored = np.asarray(given), None
        if scores.strides[0] == 0:  # one row, broadcast to all queries
            scores = scores[:1]
            if is_large(expected[1]) and block.candidates is None and not np.isnan(scores).any():
                return _scores(_leading(scores[0], len(block), enough.max()), block, enough)
    rounded = np.require(scores, np.float32, ["C", "W"])
    if scores.dtype == np.float32 or not (rounded != scores).any():
        return _Scores(rounded, None, stored)
    return _Scores(rounded, np.require(scores, np.float64, ["C", "W"]), stored)


def _leading(row: Floats, n_queries: int, count: int) -> csr_array:
    """The highest of one row of scores, for each query, so that none has to look through the whole catalogue."""
    last = np.partition(row, -count)[-count] if count < len(row) else row.min()
    items = np.concatenate([np.flatnonzero(row > last), np.flatnonzero(row == last)[:count]])
    entries = np.tile(row[items], n_queries), np.tile(items, n_queries), len(items) * np.arange(n_queries + 1)
    return csr_array(entries, shape=(n_queries, len(row)))


def _has_nan(scores: _Scores, cold: Mask) -> bool:
    """Cold queries' scores are never read, so 0 / 0 in their rows is no fault."""
    return len(scores.rounded) != len(cold) or bool(np.isnan(scores.rounded[~cold]).any())


def _rows(matrix: Any) -> tuple[Ints, Ints]:
    return matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)
