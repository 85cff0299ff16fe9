"""What the figures mean, and what they cannot tell."""

from collections.abc import Iterator

from recsys_pipeline.report.blocks import Block, Folded, Text
from recsys_pipeline.report.results import Results

TERMS = {
    "hit_rate": ("How often the top k holds any target.", "1 if h > 0"),
    "precision": ("The share of the top k that are targets.", "h / k"),
    "recall": ("The share of the targets that are in the top k.", "h / n"),
    "mrr": ("How high the first hit stands.", "1 / r₁ if h > 0"),
    "map": ("The precision at each hit, averaged over the targets.", "Σ j / rⱼ over rⱼ ≤ k, divided by n"),
    "map_by_k": ("The same, averaged over the k places.", "Σ j / rⱼ over rⱼ ≤ k, divided by k"),
    "dcg": ("Hits, each worth less the lower it stands.", "Σ 1 / log₂(rⱼ + 1) over rⱼ ≤ k"),
    "ndcg": ("dcg as a share of a perfect list's.", "dcg / dcg of min(n, k) hits at the top"),
    "pauc": ("How often a target stands above one of the first k misses.", "Σ max(0, k - (rⱼ - j)) / (k n)"),
    "pap": ("pauc, for the first k hits only.", "Σ over j ≤ k of max(0, k - (rⱼ - j)) / (k min(n, k))"),
    "popularity": ("How many training users liked the listed items.", "the mean of u(i) over the list"),
    "novelty": ("How little known the listed items are, in bits.", "the mean of -log₂(max(u(i), 1) / U)"),
    "diversity": ("How much the listed items differ in category.", "the mean over pairs of 1 - Jaccard"),
    "coverage": ("The share of the catalogue that any list shows.", "distinct listed items / N"),
    "serendipity": (
        "Hits that a list of popular items would have placed lower.",
        "the mean of hit(i) max(0, (N + 1 - rank) / N - p(i)), where p(i) = (N + 1 - popularity rank) / N",
    ),
    "uauc": ("How often a user's positive is scored above their negative.", "each user's AUC, ties half, averaged"),
    "auc": ("The same over all impressions together.", "P(a positive's score > a negative's), ties half"),
    "log_loss": (
        "How wrong the predicted chances are; lower is better.",
        "the mean of -ln(the chance given to the outcome)",
    ),
    "coefficient": (
        "How hard debiasing caps an item's targets; lower is harder.",
        "cap = max(1, floor(Q3 + coefficient (Q3 - Q1))), with the quartiles of targets per item",
    ),
    "tau": ("How alike two orders are, from -1 (reversed) to 1 (the same).", "Kendall's tau-b"),
}


def glossary(results: Results) -> Iterator[Block]:
    yield Text(
        "A query asks for a list, and its targets are the items that it went on to like. In the formulas it has n "
        "targets, h of them in the top k, and its j-th hit stands at rank rⱼ. u(i) of all U training users liked item "
        "i, and the catalogue has N items."
    )
    yield from (Folded(term, *texts) for term, texts in TERMS.items())
    yield Text("What offline figures cannot tell", "heading")
    yield Text(
        "Click-through rate, conversion, dwell time, retention, revenue and guardrails need live traffic, by an A/B "
        "test or by interleaving. This page says which variants deserve that traffic."
    )
