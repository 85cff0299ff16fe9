"""The hit metrics of the top k, compiled. `reference.expected_metrics` is the plain version.

A view keeps each target with some probability, so a query's number of targets, n, is random. A hit in the top k earns
some f(n), or f(n) times its place among the hits that survive. That place is 1 plus one for each higher hit that
survives. So two kinds of expectation are enough: that of f(n) where one target survives, and where two do.

The first is worked out once for each target, whichever variants hit it. The second follows from the first. For targets
s and t with chances p and r, and those first expectations S and T, it is (r (1 - p) S - p (1 - r) T) / (r - p).
Where p = r it is found by dividing the trial out twice. Hits below rank k are left to `deep_hits`.
"""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.kernel import kernel
from recsys_pipeline.metrics.credits import count_survivors, given_survival
from recsys_pipeline.metrics.targets import AllHits

HIT_RATE, PRECISION, RECALL, MRR, MAP, MAP_BY_K, PAUC, PAP = range(8)  # as in definitions/ranking.py
COLUMNS = 8  # any `CreditMetric` comes after these

SAME_CHANCE = 1e-8  # the relative difference below which dividing by it would cost more digits than ignoring it


def count_credits(counts: Ints, ks: Ints) -> Floats:
    """[n, column]: 1 / n, and then 1 / min(n, k) for each k."""
    return np.column_stack([1 / counts, 1 / np.minimum(counts[:, None], ks)])


@kernel(fastmath=True, error_model="numpy")
def query_weights(offsets: Ints, keep: Floats) -> Floats:
    """The chance that any of each query's targets survives."""
    weights = np.empty(len(offsets) - 1)
    for query in range(len(weights)):
        none = 1.0
        for target in range(offsets[query], offsets[query + 1]):
            none *= 1.0 - keep[target]
        weights[query] = 1.0 - none
    return weights


@kernel(fastmath=True, error_model="numpy")
def add_credit(
    hits: AllHits, offsets: Ints, keep: Floats, by_count: Floats, worth: Floats, by_rank: Floats, ks: Ints, out: Floats
) -> None:
    """Sum the numerators in `out[row, k, metric]`, which starts as zeros, and where each hit names its row.

    `worth[target, metric]` and `by_rank[rank, metric]` describe the credit metrics, first those that depend on n.
    `by_count` has the columns of `count_credits`, and then for each k one for each metric that depends on n.
    Indices are unsigned, which spares numba's test for negative ones.
    """
    starts, rows, ranks, targets = hits
    n_ks, n_columns, n_credited, most = len(ks), by_count.shape[1], worth.shape[1], len(by_count)
    n_paired = 1 + n_ks
    n_counted = (n_columns - n_paired) // n_ks
    inverse = 1.0 / np.maximum(np.arange(ks[-1] + 1), 1)
    first_k = np.searchsorted(ks, np.arange(ks[-1] + 1)).astype(np.uint32)
    survivors, once, twice = np.zeros(most), np.zeros(most), np.zeros(most)
    # For each of the query's targets: the credits where it survives, and where one more of its chance does too.
    alone, with_twin, known_for = np.empty((most, n_columns)), np.empty((most, n_paired)), np.full(most, -1)
    # For each of the list's higher hits: its target, and its weight in the pair with the present hit.
    higher, chances, weights = np.empty(ks[-1], np.uint32), np.empty(ks[-1]), np.empty(ks[-1])

    for query in range(len(offsets) - 1):
        if starts[query] == starts[query + 1]:
            continue
        first = offsets[query]
        certain, low, high = count_survivors(keep, first, offsets[query + 1], survivors)
        row, n_higher, none_higher, place = rows[starts[query]], 0, 1.0, 1.0
        for hit in range(np.uintp(starts[query]), np.uintp(starts[query + 1])):
            rank, target = ranks[hit], targets[hit]
            chance, own = keep[target], np.uint32(target - first)
            if rows[hit] != row:
                row, n_higher, none_higher, place = rows[hit], 0, 1.0, 1.0
            if chance == 0.0:
                continue
            if known_for[own] != query:
                known_for[own], step = query, int(chance < 1.0)
                given_survival(survivors, low, high, chance, once)
                given_survival(once, low, high, chance, twice)
                for column in range(n_columns):
                    total = 0.0
                    for b in range(low, high + 1):
                        total += once[np.uintp(b)] * by_count[np.uintp(certain + step + b), column]
                    alone[own, column] = total
                for column in range(n_paired):
                    total = 0.0
                    for b in range(low, high + 1):
                        total += twice[np.uintp(b)] * by_count[np.uintp(certain + 2 * step + b), column]
                    with_twin[own, column] = total

            own_weight, twins, recall, placed = 1.0, 0.0, alone[own, 0], 0.0
            for above in range(n_higher):
                gap = chance - chances[above]
                is_twin = abs(gap) <= SAME_CHANCE * chance
                scale = 0.0 if is_twin else 1.0 / gap
                twins += is_twin
                own_weight -= chances[above] * (1.0 - chance) * scale
                weights[above] = chance * (1.0 - chances[above]) * scale
                placed += weights[above] * alone[higher[above], 0]
            placed += own_weight * recall + twins * with_twin[own, 0]

            # These are the same for every k that reaches the hit, so `_sum_over_ks` passes them on.
            at, per_rank = first_k[rank], inverse[rank]
            out[row, at, HIT_RATE] += chance * none_higher
            out[row, at, PRECISION] += chance
            out[row, at, RECALL] += recall
            out[row, at, MRR] += chance * none_higher * per_rank
            out[row, at, MAP] += placed * per_rank
            out[row, at, MAP_BY_K] += chance * place * per_rank
            out[row, at, PAUC] += placed - rank * recall
            for metric in range(np.uintp(n_counted), np.uintp(n_credited)):
                out[row, at, np.uintp(COLUMNS) + metric] += chance * worth[target, metric] * by_rank[rank, metric]
            for at in range(first_k[rank], np.uint32(n_ks)):
                k, reachable = np.uintp(ks[at]), np.uintp(1 + at)
                pap = (k - rank + own_weight) * alone[own, reachable] + twins * with_twin[own, reachable]
                for above in range(n_higher):
                    pap += weights[above] * alone[higher[above], reachable]
                out[row, at, PAP] += pap
                for metric in range(n_counted):
                    credit = alone[own, np.uintp(n_paired + at * n_counted + metric)]
                    out[row, at, COLUMNS + metric] += credit * worth[target, metric] * by_rank[rank, metric]
            higher[np.uintp(n_higher)], chances[np.uintp(n_higher)] = own, chance
            n_higher, none_higher, place = n_higher + 1, none_higher * (1.0 - chance), place + chance
    _sum_over_ks(ks, COLUMNS + n_counted, out)


@kernel(error_model="numpy")
def _sum_over_ks(ks: Ints, first_uncounted: int, out: Floats) -> None:
    for row in range(len(out)):
        for at in range(1, len(ks)):
            for metric in (HIT_RATE, PRECISION, RECALL, MRR, MAP, MAP_BY_K, PAUC):
                out[row, at, metric] += out[row, at - 1, metric]
            for metric in range(first_uncounted, out.shape[2]):
                out[row, at, metric] += out[row, at - 1, metric]
        for at, k in enumerate(ks):
            out[row, at, PAUC] += k * out[row, at, RECALL]
            for metric in (PRECISION, MAP_BY_K, PAUC, PAP):
                out[row, at, metric] /= k
