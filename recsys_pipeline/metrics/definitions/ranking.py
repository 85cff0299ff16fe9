"""The ten usual hit metrics."""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.metrics.metric import CompiledMetric, CreditMetric

# In the order of the kernel's columns.
_COMPILED = [
    ("hit_rate", "How often the top k holds any target.", "1 if h > 0"),
    ("precision", "The share of the top k that are targets.", "h / k"),
    ("recall", "The share of the targets that are in the top k.", "h / n"),
    ("mrr", "How high the first hit stands.", "1 / r₁ if h > 0"),
    ("map", "The precision at each hit, averaged over the targets.", "Σ j / rⱼ over rⱼ ≤ k, divided by n"),
    ("map_by_k", "The precision at each hit, averaged over the k places.", "Σ j / rⱼ over rⱼ ≤ k, divided by k"),
    ("pauc", "How often a target stands above one of the first k misses.", "Σ max(0, k - (rⱼ - j)) / (k n)"),
    ("pap", "pauc, for the first k hits only.", "Σ over j ≤ k of max(0, k - (rⱼ - j)) / (k min(n, k))"),
]


def log_discount(rank: Ints) -> Floats:
    return 1 / np.log2(rank + 1)


def share_of_ideal(n: Ints, k: int) -> Floats:
    """1 over the dcg of a list that begins with min(n, k) hits."""
    return 1 / np.cumsum(log_discount(np.arange(1, k + 1)))[np.minimum(n, k) - 1]


DCG = CreditMetric(
    "dcg",
    "Hits, each worth less the lower it stands.",
    "Σ 1 / log₂(rⱼ + 1) over rⱼ ≤ k",
    discount=log_discount,
    aligned_by_default=True,
)
NDCG = CreditMetric(
    "ndcg",
    "How near the top the hits stand, as a share of a perfect list.",
    "dcg / dcg of min(n, k) hits at the top",
    per_hit=share_of_ideal,
    discount=log_discount,
    aligned_by_default=True,
)
*_TOP_K, PAUC, PAP = (CompiledMetric(*texts, column, aligned_by_default=True) for column, texts in enumerate(_COMPILED))
RANKING = [*_TOP_K, DCG, NDCG, PAUC, PAP]
