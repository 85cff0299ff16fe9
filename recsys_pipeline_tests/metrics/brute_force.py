"""The hit metrics straight from their definitions, to check the engine against."""

from itertools import product
from math import log2, prod


def query_metrics(items, targets, k):
    n = len(targets)
    ranks = [rank for rank, item in enumerate(items, 1) if item in targets and item not in items[: rank - 1]]
    top = [rank for rank in ranks if rank <= k]
    precisions = sum(j / rank for j, rank in enumerate(top, 1))
    dcg = sum(1 / log2(rank + 1) for rank in top)
    won = [max(0, k - (rank - j)) for j, rank in enumerate(ranks, 1)]
    return {
        "hit_rate": float(bool(top)),
        "precision": len(top) / k,
        "recall": len(top) / n,
        "mrr": 1 / top[0] if top else 0.0,
        "map": precisions / n,
        "map_by_k": precisions / k,
        "dcg": dcg,
        "ndcg": dcg / sum(1 / log2(rank + 1) for rank in range(1, min(n, k) + 1)),
        "pauc": sum(won) / (k * n),
        "pap": sum(won[:k]) / (k * min(n, k)),
    }


def expected_metrics(items, chances, k):
    """Numerators and weight, over every subset of the targets in `chances` that might survive."""
    totals, weight = {}, 0.0
    for survives in product([False, True], repeat=len(chances)):
        kept = {item for item, alive in zip(chances, survives, strict=True) if alive}
        chance = prod(p if item in kept else 1 - p for item, p in chances.items())
        if kept:
            weight += chance
            for name, value in query_metrics(items, kept, k).items():
                totals[name] = totals.get(name, 0.0) + chance * value
    return totals, weight
