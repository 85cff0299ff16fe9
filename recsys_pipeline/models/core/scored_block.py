"""A model's scores for a block of queries, whatever their form, and the best items by them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.models.core.base import Recommender, Scores
from recsys_pipeline.models.kernels.capped import Caps, Ranking, fill_up, offer
from recsys_pipeline.models.kernels.products import Vectors, best_products, product_tiles
from recsys_pipeline.models.kernels.selection import fill_lists
from recsys_pipeline.models.kernels.sparse_scores import is_large
from recsys_pipeline.splits.queries import Queries

NO_OFFSETS = np.zeros(0, np.int32)


class _Scores(NamedTuple):
    """As `fill_lists` takes them."""

    rounded: Floats
    precise: Floats | None = None
    stored: tuple[Ints, Ints] | None = None


class ScoredBlock:
    def __init__(self, model: Recommender[Any], queries: Queries, among: Ints | None, without_seen: bool) -> None:
        """With `among`, the items that a list may hold, scores come from the model's vectors as they are needed."""
        self._queries, self._train, self._uses_fallback = queries, queries.train, model.uses_fallback
        nothing = np.zeros(len(queries) + 1, np.int32)
        self._cold = np.diff((queries.positives if model.needs_positives else queries.seen).indptr) == 0
        self._cold &= model.uses_fallback
        self._excluded = _rows(queries.seen) if without_seen else (nothing, nothing[:0])
        self._candidates = (nothing[:1], nothing[:0]) if queries.candidates is None else _rows(queries.candidates)
        self._among = np.zeros(0, np.int32) if among is None else among
        self._scores: _Scores | Vectors
        if self._cold.all():
            self._scores = _Scores(np.zeros((1, self._train.n_items), np.float32))
        elif among is not None and (vectors := model.dot_product_vectors(queries)):
            self._scores = vectors
        else:
            self._scores = self._checked(model.score(queries))

    @property
    def has_nan(self) -> bool:
        """Cold queries' scores are never read, so 0 / 0 in their rows is no fault."""
        values = self._scores.queries if isinstance(self._scores, Vectors) else self._scores.rounded
        if not np.isnan(values.max(initial=0)):
            return False
        return len(values) != len(self._cold) or bool(np.isnan(values[~self._silent]).any())

    def best(self, depth: int) -> tuple[Ints, Floats, Mask]:
        """Each query's items, their scores, and which of them are the fallback."""
        scores, count = self._scores, len(self._queries)
        # With so many of a query's best items, its list is full whichever of them are excluded.
        enough = depth + np.diff(self._excluded[0])
        if isinstance(scores, Vectors):
            scores = self._checked(best_products(scores, self._among, enough))
        elif self._is_one_long_row(scores):
            row = (scores.rounded if scores.precise is None else scores.precise)[0]
            scores = self._checked(_leading(row, count, enough.max()))
        items, values = np.full((count, depth), -1, np.int32), np.zeros((count, depth), np.float32)
        chosen = np.zeros(count, np.int32)
        fill_lists(
            *scores, self._cold, self._excluded, self._candidates, self._train.most_popular, (items, values, chosen)
        )
        is_fallback = np.arange(depth) >= chosen[:, None]
        if not self._uses_fallback:
            items[is_fallback] = -1
        return items, values, is_fallback

    def best_within(self, caps: Caps, depth: int, only: Ints | None = None) -> Ranking:
        """The same under caps. `only` are the items to choose from, in the order in which they fill a list up."""
        ranking = None
        for scores, items, offsets in self._offers(None if only is None else np.sort(only)):
            ranking = ranking or self._empty(depth, scores.dtype)
            offer(scores, items, offsets, self._silent, self._excluded, self._candidates, caps, ranking)
        listed, values = ranking or self._empty(depth, np.float32)
        if only is not None or self._uses_fallback:
            fill_up(listed, self._train.most_popular if only is None else only, self._excluded, self._candidates, caps)
        return listed, values.astype(np.float32, copy=False)

    def _empty(self, depth: int, dtype: Any) -> Ranking:
        shape = len(self._queries), depth
        return np.full(shape, -1, np.int32), np.full(shape, -np.inf, dtype)

    def _offers(self, only: Ints | None) -> Iterator[tuple[Floats, Ints, Ints]]:
        """The scores in parts, as `offer` takes them."""
        scores = self._scores
        if isinstance(scores, Vectors):
            among = self._among if only is None else only[np.isin(only, self._among)]
            for tile, items in product_tiles(scores, among):
                yield tile, items.astype(np.int32, copy=False), NO_OFFSETS
            return
        values = scores.rounded if scores.precise is None else scores.precise
        if scores.stored is not None:
            offsets, items = scores.stored
            yield values if only is None else np.where(np.isin(items, only), values, -np.inf), items, offsets
        elif only is None:
            yield values, np.arange(self._train.n_items, dtype=np.int32), NO_OFFSETS
        else:
            yield values.take(only, axis=1), only, NO_OFFSETS

    @property
    def _silent(self) -> Mask:
        """The queries on which the model has no opinion."""
        return self._cold | np.logical_not(self._scores.has_opinion if isinstance(self._scores, Vectors) else True)

    def _is_one_long_row(self, scores: _Scores) -> bool:
        is_shared = scores.stored is None and len(scores.rounded) < len(self._queries) and not self._cold.all()
        return is_shared and is_large(self._train.n_items) and self._queries.candidates is None and not self.has_nan

    def _checked(self, given: Scores) -> _Scores:
        expected = (len(self._queries), self._train.n_items)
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


def _rows(matrix: Any) -> tuple[Ints, Ints]:
    return matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)
