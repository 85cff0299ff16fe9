"""The best of a large catalogue's dot products, found without ever holding a query's whole row of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.models.kernels.selection import EMPTY, keep_best, kept_best

TILE_ITEMS = 2048  # so that a block of queries' scores is still in the processor's cache when it is scanned
SMALLEST_PRODUCT = 4096  # scores


class Vectors(NamedTuple):
    """Scores as dot products."""

    queries: Floats
    items: Floats
    popularity: Ints  # an item that nobody has taken gets no score
    has_opinion: Mask | bool = True  # for each query

    def scores(self) -> Floats:
        scores = _products(self.queries, self.items)
        scores[:, self.popularity == 0] = -np.inf
        scores[~np.broadcast_to(self.has_opinion, len(scores))] = -np.inf
        return scores


def best_products(vectors: Vectors, among: Ints, counts: Ints) -> csr_array:
    """For each query, its `count` highest scores among these ascending items. Of equal ones the lower item wins."""
    counts = np.minimum(counts, len(among)) * vectors.has_opinion
    offsets = np.concatenate([[0], np.cumsum(counts)])
    heaps, bars = np.full(offsets[-1], EMPTY), np.where(counts, -np.inf, np.inf).astype(np.float32)
    for scores, items in product_tiles(vectors, among):
        keep_best(scores, items, offsets, heaps, bars)
    return csr_array((*kept_best(heaps), offsets), shape=(len(counts), len(vectors.items)))


def product_tiles(vectors: Vectors, among: Ints) -> Iterator[tuple[Floats, Ints]]:
    """All queries' scores for a few of these items at a time, with those items."""
    for items in np.array_split(among, max(1, len(among) // TILE_ITEMS)) if len(among) else ():
        yield _products(vectors.queries, vectors.items[items]), items


def _products(queries: Floats, items: Floats) -> Floats:
    # BLAS rounds a single row or a tiny product in another way, and then near ties would be served in another order
    # than they are exported. Its AVX2 kernels also round by a row's place, which no padding mends.
    rows = max(len(queries), 2, SMALLEST_PRODUCT // len(items))
    return (np.resize(queries, (rows, queries.shape[1])) @ items.T)[: len(queries)]
