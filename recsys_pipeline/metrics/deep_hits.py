"""What `pauc` and `pap` give to a hit below rank k, which counts only if enough of the hits above it survive the view.

Given that the hit survives, its credit depends on A, the number of higher hits that survive, and B, the number of other
targets that do. The query then has n = 1 + A + B targets. A and B are Poisson-binomial:

- E[1 / (1 + a + B)] is the integral of t^a G(t) over [0, 1], where G is B's generating function. A query's G is
  evaluated once at fixed Gauss nodes, and each hit divides its own factor out. So a hit costs the same whether its
  query has 5 targets or 5,000, and the error is that of floating point.
- Terms in min(n, k) need only P(B = b) for b < k, and not even that where n < k is all but impossible.
"""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.kernel import kernel
from recsys_pipeline.metrics.kernels import PAP, PAUC
from recsys_pipeline.metrics.targets import AllHits

N_NODES = 24
_nodes, _weights = np.polynomial.legendre.leggauss(N_NODES)
NODES, NODE_WEIGHTS = (_nodes + 1) / 2, _weights / 2
NEGLIGIBLE = 40.0  # exp(-40) is below the rounding error of a double


@kernel()
def with_deep_credit(queries: Ints, ranks: Ints, ks: Ints) -> Mask:
    """Of one variant's hits, those that may earn something below some k, and those above them."""
    wanted = np.zeros(len(queries), np.bool_)
    start = 0
    for hit in range(len(queries)):
        if queries[hit] != queries[start]:
            start = hit
        for k in ks:
            if k < ranks[hit] <= k + hit - start:
                wanted[start : hit + 1] = True
    return wanted


@kernel(fastmath=True, error_model="numpy")
def add_deep_credit(hits: AllHits, offsets: Ints, keep: Floats, ks: Ints, out: Floats) -> None:
    """Add to the sums of `kernels.add_credit`, from the hits that `with_deep_credit` picks."""
    starts, rows, ranks, targets = hits
    top, most_hits = ks[-1], np.intp(ranks.max()) + 1 if len(ranks) else 1
    inverse = 1.0 / np.maximum(np.arange(top + 1), 1)
    above, others, is_hit = np.empty(most_hits + 1), np.empty(top), np.zeros(len(keep), np.bool_)
    generating, values = np.empty(N_NODES), np.empty(N_NODES)
    powers, span = np.ones((most_hits + 1, N_NODES)), 0.0  # each node to the power of a

    for query in range(len(offsets) - 1):
        if starts[query] == starts[query + 1]:
            continue
        first, stop, mean = np.uintp(offsets[query]), np.uintp(offsets[query + 1]), 0.0
        for target in range(first, stop):
            mean += keep[target]
        # G(1 - s) falls like exp(-s E[B]), so the integral need only cover this much below 1.
        earlier, span = span, NEGLIGIBLE / max(mean - 1.0, NEGLIGIBLE)
        if span != earlier:
            for a in range(most_hits):
                for node in range(N_NODES):
                    powers[a + 1, node] = powers[a, node] * (1.0 - span * NODES[node])
        for node in range(N_NODES):
            generating[node] = span * NODE_WEIGHTS[node]
        for target in range(first, stop):
            scale = keep[target] * span
            for node in range(N_NODES):
                generating[node] *= 1.0 - scale * NODES[node]
        # Chernoff's bound says when fewer than k survivors cannot happen.
        has_many = mean > top + NEGLIGIBLE and mean - top * (1.0 + np.log(mean / top)) > NEGLIGIBLE

        start = np.uintp(starts[query])
        for hit in range(start, np.uintp(starts[query + 1])):
            if rows[hit] != rows[start]:
                start = np.uintp(hit)
            row, rank, chance, n_higher = rows[hit], ranks[hit], keep[targets[hit]], np.intp(hit - start)
            if not n_higher:
                above[0] = 1.0  # above[a] = P(A = a)
                for node in range(N_NODES):
                    values[node] = generating[node]
            for node in range(N_NODES):
                values[node] /= 1.0 - chance * span * NODES[node]
            for at in range(len(ks)):
                k = ks[at]
                fewest = rank - k  # of the higher hits must survive
                if not (0 < fewest <= n_higher and chance > 0.0):
                    continue
                terms = 0 if has_many else min(k - 1 - fewest, np.intp(stop - first) - n_higher)
                if terms > 0:  # others[b] = P(B = b)
                    for b in range(terms):
                        others[b] = b == 0
                    for listed in range(start, hit + np.uintp(1)):
                        is_hit[targets[listed]] = True
                    for target in range(first, stop):
                        trial, is_hit[target], fewer = 0.0 if is_hit[target] else keep[target], False, 0.0
                        for b in range(terms):
                            others[b], fewer = others[b] + trial * (fewer - others[b]), others[b]
                for a in range(fewest, n_higher + 1):
                    won, inverse_n = chance * above[a] * (a + 1.0 - fewest) * inverse[k], 0.0
                    for node in range(N_NODES):
                        inverse_n += values[node] * powers[a, node]
                    out[row, at, PAUC] += won * inverse_n
                    if a < k:
                        per_reachable = inverse[k]
                        for b in range(min(terms, k - 1 - a)):
                            per_reachable += others[b] * (inverse[1 + a + b] - inverse[k])
                        out[row, at, PAP] += won * per_reachable
            above[n_higher + 1], fewer = 0.0, 0.0
            for count in range(n_higher + 2):
                above[count], fewer = above[count] + chance * (fewer - above[count]), above[count]
