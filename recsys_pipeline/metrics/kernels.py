"""The ten hit metrics, compiled. `reference.expected_metrics` is the plain version.

A view keeps each target with some probability. Given that a hit survives, its credit depends only on A, the number
of higher hits that survive, and B, the number of other targets that survive; the query then has n = 1 + A + B targets.
Where all of a query's probabilities are 0 or 1, A and B are plain counts. Otherwise they are Poisson-binomial:

- E[1 / (1 + a + B)] is the integral of t^a G(t) over [0, 1], where G is B's generating function. A query's G is
  evaluated once per view at fixed Gauss nodes, and each hit divides its own factor out. So a hit costs the same
  whether its query has 5 targets or 5,000, and the error is that of floating point.
- Terms in min(n, k) need only P(B = b) for b < k, and not even that where n < k is all but impossible.
"""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel

HIT_RATE, PRECISION, RECALL, MRR, MAP, MAP_BY_K, DCG, NDCG, PAUC, PAP = range(10)  # as in definitions/ranking.py
COLUMNS = 10

N_NODES = 24
_nodes, _weights = np.polynomial.legendre.leggauss(N_NODES)
NODES, NODE_WEIGHTS = (_nodes + 1) / 2, _weights / 2
NEGLIGIBLE = 40.0  # exp(-40) is below the rounding error of a double


@kernel(fastmath=True, error_model="numpy")
def _span(expected: float) -> float:
    """G(1 - s) falls like exp(-s E[B]), so the integral need only cover this much below 1."""
    return NEGLIGIBLE / max(expected - 1.0, NEGLIGIBLE)


@kernel(fastmath=True, error_model="numpy")
def summarise(offsets: Ints, keep: Floats) -> tuple[Floats, Floats, Ints, Floats]:
    """Per query: P(a target survives), E[n], and its row (or -1) in a table of G times the node weights."""
    n_queries = len(offsets) - 1
    weight, expected = np.zeros(n_queries), np.zeros(n_queries)
    row = np.full(n_queries, -1, np.int32)
    n_rows = 0
    for query in range(n_queries):
        none = 1.0
        for chance in keep[offsets[query] : offsets[query + 1]]:
            none *= 1.0 - chance
            expected[query] += chance
            if 0.0 < chance < 1.0 and row[query] < 0:
                row[query] = n_rows
                n_rows += 1
        weight[query] = 1.0 - none
    generating = np.empty((n_rows, N_NODES))
    for query in range(n_queries):
        if row[query] < 0:
            continue
        span, values = _span(expected[query]), generating[row[query]]
        values[:] = NODE_WEIGHTS * span
        for chance in keep[offsets[query] : offsets[query + 1]]:
            for node in range(N_NODES):
                values[node] *= 1.0 - chance * span * NODES[node]
    return weight, expected, row, generating


@kernel(fastmath=True, error_model="numpy", inline="always")
def _add_trial(chances: Floats, length: int, chance: float) -> None:
    """Turn the first `length` terms of a count's distribution into those of the count plus one more trial."""
    for count in range(length - 1, 0, -1):
        chances[count] += chance * (chances[count - 1] - chances[count])
    chances[0] *= 1.0 - chance


@kernel(fastmath=True, error_model="numpy")
def add_credit(
    hits: tuple[Ints, Ints, Ints],
    offsets: Ints,
    keep: Floats,
    summary: tuple[Floats, Floats, Ints, Floats],
    ks: Ints,
    out: Floats,
) -> None:
    """Add each query's numerators to `out[query, k, metric]`, or all to `out[0]` if that is its only row."""
    queries, ranks, targets = hits
    _, expected, row, generating = summary
    top = ks[-1]
    inverse = 1.0 / np.maximum(np.arange(top + 1), 1)
    discount = 1.0 / np.log2(np.maximum(np.arange(top + 1), 1) + 1.0)
    inverse_ideal = 1.0 / np.maximum(np.cumsum(discount) - 1.0, 1.0)
    most_hits = ranks.max() + 1 if len(ranks) else 1
    above, inverse_n = np.empty(most_hits + 1), np.empty(most_hits)
    others = np.empty((most_hits, top))
    nodes, values, powers = np.empty(N_NODES), np.empty(N_NODES), np.empty(N_NODES)
    is_hit = np.zeros(len(keep), np.bool_)

    end = 0
    while end < len(queries):
        start, query = end, queries[end]
        stop = start  # hits below the last k's k-th miss earn nothing, and are just targets
        while end < len(queries) and queries[end] == query:
            if ranks[end] - (end - start) <= top:
                stop = end + 1
            end += 1
        slot = query if len(out) > 1 else 0
        mean = expected[query]
        if stop == start or mean == 0.0:
            continue

        if row[query] < 0:
            place, share = 0, 1.0 / mean
            for hit in range(start, stop):
                if keep[targets[hit]] == 0.0:
                    continue
                place += 1
                rank = ranks[hit]
                for at in range(len(ks) - 1, -1, -1):
                    k = ks[at]
                    if rank - place >= k:
                        break
                    reachable = min(int(mean + 0.5), k)
                    won = (k - rank + place) * inverse[k]
                    out[slot, at, PAUC] += won * share
                    if place <= k:
                        out[slot, at, PAP] += won * inverse[reachable]
                    if rank <= k:
                        if place == 1:
                            out[slot, at, HIT_RATE] += 1.0
                            out[slot, at, MRR] += inverse[rank]
                        out[slot, at, PRECISION] += inverse[k]
                        out[slot, at, RECALL] += share
                        out[slot, at, MAP] += place * inverse[rank] * share
                        out[slot, at, MAP_BY_K] += place * inverse[rank] * inverse[k]
                        out[slot, at, DCG] += discount[rank]
                        out[slot, at, NDCG] += discount[rank] * inverse_ideal[reachable]
            continue

        # others[j, b] = P(B = b) for hit j. Chernoff's bound says when so few survivors cannot happen.
        n_hits, terms = stop - start, min(top, offsets[query + 1] - offsets[query])
        if mean > top + NEGLIGIBLE and mean - top * (1.0 + np.log(mean / top)) > NEGLIGIBLE:
            terms = 0
        else:
            for hit in range(start, stop):
                is_hit[targets[hit]] = True
            last = others[n_hits - 1]
            last[:terms] = 0.0
            last[0] = 1.0
            for target in range(offsets[query], offsets[query + 1]):
                if not is_hit[target]:
                    _add_trial(last, terms, keep[target])
            for j in range(n_hits - 2, -1, -1):
                for b in range(terms):
                    others[j, b] = others[j + 1, b]
                _add_trial(others[j], terms, keep[targets[start + j + 1]])

        span = _span(mean)
        for node in range(N_NODES):
            nodes[node] = 1.0 - span * NODES[node]
            values[node] = generating[row[query], node]
        above[0] = 1.0  # above[a] = P(A = a)
        for j in range(n_hits):
            rank, chance = ranks[start + j], keep[targets[start + j]]
            for node in range(N_NODES):
                values[node] /= 1.0 - chance + chance * nodes[node]
                powers[node] = values[node]
            for a in range(j + 1):
                total = 0.0
                for node in range(N_NODES):
                    total += powers[node]
                    powers[node] *= nodes[node]
                inverse_n[a] = total
            for at in range(len(ks)):
                k = ks[at]
                for a in range(max(0, rank - k), j + 1):
                    both = chance * above[a]
                    if both < 1e-20:
                        continue
                    per_reachable, per_ideal = inverse[k], inverse_ideal[k]
                    for b in range(min(terms, k - 1 - a)):
                        per_reachable += others[j, b] * (inverse[1 + a + b] - inverse[k])
                        per_ideal += others[j, b] * (inverse_ideal[1 + a + b] - inverse_ideal[k])
                    won = both * (k - rank + 1 + a) * inverse[k]
                    out[slot, at, PAUC] += won * inverse_n[a]
                    if a < k:
                        out[slot, at, PAP] += won * per_reachable
                    if rank <= k:
                        if a == 0:
                            out[slot, at, HIT_RATE] += both
                            out[slot, at, MRR] += both * inverse[rank]
                        out[slot, at, PRECISION] += both * inverse[k]
                        out[slot, at, RECALL] += both * inverse_n[a]
                        out[slot, at, MAP] += both * (a + 1) * inverse[rank] * inverse_n[a]
                        out[slot, at, MAP_BY_K] += both * (a + 1) * inverse[rank] * inverse[k]
                        out[slot, at, DCG] += both * discount[rank]
                        out[slot, at, NDCG] += both * discount[rank] * per_ideal
            above[j + 1] = 0.0
            _add_trial(above, j + 2, chance)
