"""What random lists would hit: the floor that a variant must clear, whether or not the sweep has `random`."""

import numpy as np

from recsys_pipeline.arrays import Ints, Mask
from recsys_pipeline.metrics.targets import Hits, Targets

DRAWS = 8


def random_hits(targets: Targets, choices: Ints, k: int, listable: Mask | None = None, seed: int = 0) -> list[Hits]:
    """The hits of several random lists, drawn from as many `choices` as each query has, without making the lists."""
    rng = np.random.default_rng(seed)
    target = np.arange(len(targets)) if listable is None else np.flatnonzero(listable)
    query = targets.query[target]
    above = np.arange(len(query)) - np.searchsorted(query, query)
    misses = np.maximum(choices - np.bincount(query, minlength=len(choices)), 0)[query]
    draws = []
    for _ in range(DRAWS):
        misses_above = rng.integers(0, misses + 1)
        order = np.lexsort((misses_above, query))
        rank, near = 1 + above + misses_above[order], misses_above[order] < k  # no metric reads below the k-th miss
        draws.append(Hits(*(column[near].astype(np.int32) for column in (query, rank, target[order]))))
    return draws
