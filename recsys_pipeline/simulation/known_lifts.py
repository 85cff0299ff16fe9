"""Simulated A/B tests of arms whose true lift is known, to measure how often the readout ships."""

from dataclasses import dataclass

import numpy as np

from recsys_pipeline.arrays import Floats

SPEND_SIGMA = 1.5  # of a buyer's log spend. The top 1% of buyers then bring a fifth of the revenue.


@dataclass(frozen=True)
class Traffic:
    shares: tuple[float, ...]  # the control's first
    rate: float  # of conversion
    outcome: str = "conversion"  # or revenue
    lift: float = 0.0  # of the last arm's conversion, and so of its revenue
    days: int = 28
    visitors: int = 2000  # each day, in all arms

    def draw(self, rng: np.random.Generator) -> Floats:
        """[day, arm, (users, sum of the outcome, sum of its squares)]"""
        users = rng.multinomial(self.visitors, self.shares, self.days)
        buyers = rng.binomial(users, self.rate * np.append(np.ones(len(self.shares) - 1), 1 + self.lift))
        spend = rng.lognormal(0, SPEND_SIGMA if self.outcome == "revenue" else 0, buyers.sum())
        cell = np.repeat(np.arange(buyers.size), buyers.ravel())
        sums = [np.bincount(cell, spend**power, buyers.size).reshape(buyers.shape) for power in (1, 2)]
        return np.stack([users, *sums], axis=2)
