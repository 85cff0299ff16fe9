"""X'X as a dense array: whole, or for a large catalogue in overlapping blocks of related items."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.kernels.neighbours import Neighbours, nearest
from recsys_pipeline.models.kernels.sparse_scores import parts, scaled_rows

TARGET_SHARE = 1 / 12  # of a block. Its other items are there to predict those
RELATED = 100  # items that each target nominates for its block
CLOSEST = 5  # of those, the ones that join it as targets where they can
SHRINKAGE = 5.0  # users' worth of doubt, so that two items that met once do not count as twins


class Block(NamedTuple):
    items: Ints  # catalogue numbers, targets first
    n_targets: int  # every trained item is a target in one block
    gram: Floats  # over `items`


def item_blocks(by_item: csr_array, size: int) -> Iterator[Block]:
    """Blocks of at most `size` items. Where all trained items fit in one, that is the only one."""
    trained = np.flatnonzero(np.diff(by_item.indptr))
    if len(trained) <= size:
        yield _block(by_item, trained, len(trained))
        return
    unit = scaled_rows(by_item, 1 / np.sqrt(by_item.power(2).sum(axis=1) + SHRINKAGE))
    related = nearest(unit, unit.T.tocsr(), RELATED)
    by_popularity = trained[np.argsort(-np.diff(by_item.indptr)[trained], kind="stable")]
    for targets in _groups(by_popularity, related, max(1, int(size * TARGET_SHARE))):
        nominees, similarity = related.items[targets], related.similarity[targets]
        votes = (similarity / similarity[:, :1])[nominees >= 0]
        items, nominee = np.unique(nominees[nominees >= 0], return_inverse=True)
        others = items[np.argsort(-np.bincount(nominee, votes), kind="stable")]
        yield _block(by_item, np.concatenate([targets, others[~np.isin(others, targets)]])[:size], len(targets))


def _block(by_item: csr_array, items: Ints, n_targets: int) -> Block:
    return Block(items, n_targets, gram_of(*parts(by_item[items].T.tocsr()), len(items)))


def _groups(items: Ints, related: Neighbours, size: int) -> Iterator[Ints]:
    """The items in groups, each grown outwards from the first item that is left."""
    left, group = set(items.tolist()), list[int]()
    for first in items.tolist():
        waiting = deque([first])
        while waiting:
            if (item := waiting.popleft()) not in left:
                continue
            left.remove(item)
            group.append(item)
            waiting.extend(related.items[item, : CLOSEST + 1].tolist())
            if len(group) == size:
                yield np.array(group)
                group, waiting = [], deque()
    if group:
        yield np.array(group)


def weights_matrix(columns: list[tuple[Ints, Ints, Floats]], n_items: int) -> csr_array:
    """Items by items, from each block's targets, the items that predict each, and their weights."""
    rows, targets, values = [], [], []
    for block_targets, predictors, weights in columns:
        used = weights != 0
        rows.append(predictors[used].astype(np.int32))
        targets.append(np.repeat(block_targets.astype(np.int32), used.sum(axis=1)))
        values.append(weights[used])
    entries = (np.concatenate(values), (np.concatenate(rows), np.concatenate(targets)))
    return csr_array(entries, shape=(n_items, n_items))


@kernel()
def gram_of(offsets: Ints, items: Ints, weights: Floats, n_items: int) -> Floats:
    """X'X as a dense array, from the parts of the sparse X."""
    gram = np.zeros((n_items, n_items), np.float32)
    for user in range(len(offsets) - 1):
        liked, weight = items[offsets[user] : offsets[user + 1]], weights[offsets[user] : offsets[user + 1]]
        for first in range(len(liked)):
            row = gram[liked[first]]
            for second in range(len(liked)):
                row[liked[second]] += weight[first] * weight[second]
    return gram


def plain_gram_of(liked: csr_array) -> Floats:
    return (liked.T @ liked).toarray()
