"""Semantic IDs: each item as a few codes, and the trie of the codes that exist."""

import warnings

import numpy as np

from recsys_pipeline.arrays import Floats, Ints


def residual_codes(vectors: Floats, levels: int, size: int, seed: int) -> Ints:
    """Items by codes. Each level clusters what the earlier ones left unexplained; the last codes part collisions."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    residual, columns = vectors.copy(), []
    for _ in range(levels):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer points than clusters
            clusters = KMeans(min(size, len(vectors)), n_init=1, random_state=seed).fit(residual)
        columns.append(clusters.labels_)
        residual -= clusters.cluster_centers_[clusters.labels_]
    group = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
    order, collision = np.argsort(group, kind="stable"), np.empty(len(group), np.int64)
    collision[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    digits = [collision % size]
    while (collision := collision // size).any():  # more collisions than codes take a further place
        digits.insert(0, collision % size)
    return np.column_stack([*columns, *digits]).astype(np.int64)


def prefix_trie(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """Each node's child for each code (or -1; after the last code, the item), and the nodes on each item's path."""
    paths, nodes = np.zeros(codes.shape, np.int64), 1
    for level in range(1, codes.shape[1]):
        distinct, prefix = np.unique(paths[:, level - 1] * size + codes[:, level - 1], return_inverse=True)
        paths[:, level] = nodes + prefix
        nodes += len(distinct)
    children = np.full((nodes, size), -1, np.int64)
    children[paths, codes] = np.column_stack([paths[:, 1:], np.arange(len(codes))])
    return children, paths
