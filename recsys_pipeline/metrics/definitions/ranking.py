"""The ten hit metrics of the compiled kernel, in the order of its columns."""

from recsys_pipeline.metrics.metric import CompiledMetric

_DEFINITIONS = [
    ("hit_rate", "How often the top k holds any target.", "1 if h > 0"),
    ("precision", "The share of the top k that are targets.", "h / k"),
    ("recall", "The share of the targets that are in the top k.", "h / n"),
    ("mrr", "How high the first hit stands.", "1 / r₁ if h > 0"),
    ("map", "The precision at each hit, averaged over the targets.", "Σ j / rⱼ over rⱼ ≤ k, divided by n"),
    ("map_by_k", "The precision at each hit, averaged over the k places.", "Σ j / rⱼ over rⱼ ≤ k, divided by k"),
    ("dcg", "Hits, each worth less the lower it stands.", "Σ 1 / log₂(rⱼ + 1) over rⱼ ≤ k"),
    (
        "ndcg",
        "How near the top the hits stand, as a share of a perfect list.",
        "dcg / dcg of min(n, k) hits at the top",
    ),
    ("pauc", "How often a target stands above one of the first k misses.", "Σ max(0, k - (rⱼ - j)) / (k n)"),
    ("pap", "pauc, for the first k hits only.", "Σ over j ≤ k of max(0, k - (rⱼ - j)) / (k min(n, k))"),
]

RANKING = [CompiledMetric(*texts, column, aligned_by_default=True) for column, texts in enumerate(_DEFINITIONS)]
