"""The inner loop of `session_knn`: what neighbour sessions give to their items."""

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.models.kernels.sparse_scores import Sparse


def plain_session_votes(
    wanted: csr_array, neighbours: Ints, similarity: Floats, steps: csr_array, fading: Floats
) -> Floats:
    """Queries by items. `steps` says where in each session its items stand, and `fading` what each distance leaves."""
    votes = np.zeros(wanted.shape)
    for query, place in zip(*np.nonzero(neighbours >= 0), strict=True):
        session = steps[[neighbours[query, place]]]
        anchor = session.data[wanted[[query]].toarray()[0, session.indices].argmax()]
        votes[query, session.indices] += similarity[query, place] * fading[np.abs(session.data - anchor).astype(int)]
    return votes


@kernel()
def session_votes(
    wanted: Sparse, neighbours: Ints, similarity: Floats, steps: Sparse, fading: Floats, n_items: int
) -> Sparse:
    """As `plain_session_votes`, as the parts of a sparse array."""
    room = 0
    for query in range(len(neighbours)):
        terms = 0
        for session in neighbours[query]:
            terms += steps[0][session + 1] - steps[0][session] if session >= 0 else 0
        room += min(terms, n_items)
    offsets, items, votes = (
        np.zeros(len(neighbours) + 1, np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    weight_of, sums, size = np.zeros(n_items, np.float32), np.zeros(n_items, np.float32), 0
    for query in range(len(neighbours)):
        for entry in range(wanted[0][query], wanted[0][query + 1]):
            weight_of[wanted[1][entry]] = wanted[2][entry]
        for place, session in enumerate(neighbours[query]):
            if session < 0:
                break
            start, end = steps[0][session], steps[0][session + 1]
            anchor = start
            for entry in range(start, end):
                if weight_of[steps[1][entry]] > weight_of[steps[1][anchor]]:
                    anchor = entry
            for entry in range(start, end):
                item = steps[1][entry]
                given = similarity[query, place] * fading[int(abs(steps[2][entry] - steps[2][anchor]))]
                if sums[item] == 0 and given > 0:
                    items[size] = item
                    size += 1
                sums[item] += given
        offsets[query + 1] = size
        for entry in range(offsets[query], size):
            votes[entry], sums[items[entry]] = sums[items[entry]], 0
        for entry in range(wanted[0][query], wanted[0][query + 1]):
            weight_of[wanted[1][entry]] = 0
    return offsets, items[:size], votes[:size]
