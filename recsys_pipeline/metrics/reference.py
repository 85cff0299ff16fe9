"""A plain version of each compiled kernel, straight from the definitions. The tests compare the two."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations, product
from math import log2, prod
from statistics import mean


def hit_ranks(items: Sequence[int], targets: Collection[int]) -> list[int]:
    """For `targets._find_hits`. An item that a list repeats counts at its first place."""
    return [rank for rank, item in enumerate(items, 1) if item in targets and item not in items[: rank - 1]]


def query_metrics(items: Sequence[int], targets: Collection[int], k: int) -> dict[str, float]:
    """One query's hit metrics, where every target counts."""
    n, ranks = len(targets), hit_ranks(items, targets)
    top = [rank for rank in ranks if rank <= k]
    precisions = sum(j / rank for j, rank in enumerate(top, 1))
    dcg = sum(1 / log2(rank + 1) for rank in top)
    won = [max(0, k - (rank - j)) for j, rank in enumerate(ranks, 1)]
    precision, recall = len(top) / k, len(top) / n
    return {
        "hit_rate": float(bool(top)),
        "precision": precision,
        "recall": recall,
        "mrr": 1 / top[0] if top else 0.0,
        "map": precisions / n,
        "map_by_k": precisions / k,
        "dcg": dcg,
        "ndcg": dcg / sum(1 / log2(rank + 1) for rank in range(1, min(n, k) + 1)),
        # For items that are equally popular.
        "hedged_ndcg": sum(1 / rank for rank in top) / sum(1 / rank for rank in range(1, min(n, k) + 1)),
        "pauc": sum(won) / (k * n),
        "pap": sum(won[:k]) / (k * min(n, k)),
        "f1": 2 * precision * recall / (precision + recall) if top else 0.0,
        "r_precision": len(top) / min(n, k),
        "rbp": sum(0.2 * 0.8 ** (rank - 1) for rank in top),
    }


def _survivors(chances: Mapping[int, float]) -> Iterator[tuple[set[int], float]]:
    """Every subset of the targets that might survive a view, with its probability."""
    for survives in product([False, True], repeat=len(chances)):
        kept = {item for item, alive in zip(chances, survives, strict=True) if alive}
        if kept:
            yield kept, prod(chance if item in kept else 1 - chance for item, chance in chances.items())


def expected_metrics(items: Sequence[int], chances: Mapping[int, float], k: int) -> tuple[dict[str, float], float]:
    """For the kernels of `kernels` and `deep_hits`: one query's numerators, and its weight."""
    numerators: dict[str, float] = {}
    weight = 0.0
    for kept, probability in _survivors(chances):
        weight += probability
        for name, value in query_metrics(items, kept, k).items():
            numerators[name] = numerators.get(name, 0.0) + probability * value
    return numerators, weight


def credits(chances: Mapping[int, float], per_hit: Callable[[int], float]) -> list[float]:
    """For `credits.given_survival`: what each of one query's targets earns if it is hit."""
    subsets = list(_survivors(chances))
    return [sum(chance * per_hit(len(kept)) for kept, chance in subsets if item in kept) for item in chances]


def mean_trait(lists: Sequence[Sequence[int]], trait: Sequence[float], k: int) -> float:
    """For `beyond._scan`: the mean over lists that are not empty of their items' mean trait."""
    tops = [[item for item in items[:k] if item >= 0] for items in lists]
    return mean(mean(trait[item] for item in top) for top in tops if top)


def diversity(lists: Sequence[Sequence[int]], categories: Sequence[set[int]], k: int) -> float:
    """For `diversity._distances`."""
    values = []
    for items in lists:
        top = [categories[item] for item in items[:k] if item >= 0]
        distances = [1 - len(a & b) / len(a | b) for a, b in combinations(filter(None, top), 2)]
        if distances or len(top) == 1:
            values.append(mean(distances or [0.0]))
    return mean(values)
