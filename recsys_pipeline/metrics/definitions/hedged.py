"""ndcg with a mild weight against popular items: a study's default objective.

A log cannot tell an item that is good from one that was only shown often. Plain ndcg bets on the first, and debiasing
on the second. This lies between them. Its form was chosen on the development seeds of benchmarks/selection.py.
"""

from typing import TYPE_CHECKING

import numpy as np

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.metrics.metric import CreditMetric

if TYPE_CHECKING:
    from recsys_pipeline.metrics.targets import Targets

POWER = 0.3


def rarity(targets: "Targets") -> Floats | None:
    """Its mean over the targets is 1, which keeps the metric on the scale of ndcg."""
    if targets.popularity is None:
        return None
    if not (len(targets) and targets.popularity.any()):
        return np.ones(len(targets))
    users = np.append(targets.popularity, 0)[np.minimum(targets.item, len(targets.popularity))]
    # With the median added, the long tail counts about alike, so a lucky hit on an unknown item decides nothing.
    weights = (users + np.median(targets.popularity[targets.popularity > 0])) ** -POWER
    return weights / weights.mean()


def share_of_ideal(n: Ints, k: int) -> Floats:
    return 1 / np.cumsum(1 / np.arange(1, k + 1))[np.minimum(n, k) - 1]


HEDGED_NDCG = CreditMetric(
    "hedged_ndcg",
    "Like ndcg, but a hit on a popular item counts a little less, since it may only have been shown more.",
    f"Σ wⱼ / rⱼ over rⱼ ≤ k, divided by Σ 1 / j up to min(n, k). A target's w is (u(i) + the median u)^-{POWER}, "
    "scaled to average 1",
    per_hit=share_of_ideal,
    # With ndcg's own discount, the weights chose worse than plain ndcg where popular items are good.
    discount=lambda rank: 1 / rank,
    worth=rarity,
    needs="the training data. Give `train`",
)
