"""What the figures mean, and what they cannot tell."""

from collections.abc import Iterator

from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.report.blocks import Block, Folded, Text
from recsys_pipeline.report.results import Results

TERMS = {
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
    yield from (Folded(name, metric.sentence, metric.formula) for name, metric in METRICS.items())
    yield from (Folded(term, *texts) for term, texts in TERMS.items())
    yield Text("What offline figures cannot tell", "heading")
    yield Text(
        "Click-through rate, conversion, dwell time, retention, revenue and guardrails need live traffic, by an A/B "
        "test or by interleaving. This page says which variants deserve that traffic."
    )
