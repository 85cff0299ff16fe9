"""Rank-biased precision (Moffat and Zobel, 2008)."""

from recsys_pipeline.metrics.metric import CreditMetric

PERSISTENCE = 0.8  # the chance that a reader goes on to the next place

RBP = CreditMetric(
    "rbp",
    "The share of hits among the places that a reader sees, who goes on from each with a chance of 0.8.",
    "0.2 Σ 0.8^(rⱼ - 1) over rⱼ ≤ k",
    discount=lambda rank: (1 - PERSISTENCE) * PERSISTENCE ** (rank - 1),
)
