"""How often each position is seen. A click needs a position that is seen, and then an item that is liked.

Good items tend to stand high, so a position's own click rate overstates how often it is seen. Positions are therefore
compared on the same items: a Poisson model of clicks with a factor for each item and one for each position.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.splits.shown import Shown

SINGLE_SLOTS = 20  # so many positions stand alone. Further ones, as in a long feed, are grouped.
GROUP_GROWTH = 1.25
PRIOR_CLICKS = 1.0  # the pull towards a slot's own click rate, which decides only where few items tell
NO_PRIOR = 0.01  # the same for errors, which must show what the items leave open


@dataclass(frozen=True)
class Visibility:
    """A slot is a position, or a group of late ones. A log without positions has one slot."""

    slot: Ints  # of each impression
    of_slot: Floats  # how often it is seen, where the window's average round has 1
    share: Floats  # each slot's, of the window's rounds
    in_window: csr_array  # impressions, as items by slots
    covariance: Floats  # of the logarithms of `of_slot`

    @classmethod
    def fit(cls, shown: Shown) -> Self:
        slot = _slots(shown.position)
        shape = (shown.n_items, int(slot.max()) + 1)

        def by_cell(values: Floats) -> csr_array:
            return csr_array((values, (shown.item, slot)), shape=shape)

        times = by_cell(np.ones(len(slot)))
        # A personalised old system puts an item high for those who like it. Logged propensities undo that.
        weight = np.nan_to_num(1 / shown.propensity, nan=1.0)
        clicks = by_cell(weight * shown.reward) * by_cell(weight).power(-1) * times
        logs, information = _fit_slots(times, clicks.sum(axis=1), clicks.sum(axis=0))
        share = np.bincount(slot, shown.starts_round, shape[1]) / shown.starts_round.sum()
        covariance = np.linalg.inv(information + NO_PRIOR * np.eye(shape[1]))
        seen = np.exp(logs)
        return cls(slot, seen / (seen @ share), share, by_cell(shown.in_window.astype(float)), covariance)

    @property
    def of_impression(self) -> Floats:
        return self.of_slot[self.slot]

    @property
    def confinement(self) -> float:
        """0 where items spread over the slots as the rounds do, and 1 where each keeps to one. It is Cramér's V²."""
        times, used = self.in_window.sum(axis=1), self.share > 0
        squares = self.in_window[:, used].power(2) @ (1 / self.share[used])
        chi_squared, freedom = squares[times > 0] / times[times > 0] - times[times > 0], used.sum() - 1
        most = freedom * (times[times > 0] - 1).sum()
        return float(np.clip((chi_squared - freedom).sum() / most, 0, 1)) if most else 0.0

    def error(self, listings: Ints) -> float:
        """The relative standard error that `of_slot` leaves in an estimate for lists that hold each item so often."""
        sightings = self.in_window @ diags_array(self.of_slot)
        of_item = sightings.sum(axis=1)
        listings = listings * (of_item > 0)
        if not listings.any():
            return 0.0
        leaning = (listings / np.where(of_item > 0, of_item, 1)) @ sightings / listings.sum()
        leaning -= self.share * self.of_slot
        return float(np.sqrt(leaning @ self.covariance @ leaning))


def _slots(position: Floats) -> Ints:
    place = np.unique(position, return_inverse=True)[1]
    late = np.log(np.maximum(place, SINGLE_SLOTS) / SINGLE_SLOTS) // np.log(GROUP_GROWTH)
    return np.minimum(place, SINGLE_SLOTS) + late.astype(np.int64)


def _fit_slots(times: csr_array, item_clicks: Floats, slot_clicks: Floats) -> tuple[Floats, Floats]:
    """The logarithm of each slot's factor, and their information matrix.

    Given an item's clicks, their spread over its slots does not depend on how good it is, so its factor drops out.
    """
    overall = (slot_clicks.sum() + 1) / times.sum()
    own_rates = np.log((slot_clicks + 1) / (times.sum(axis=0) * overall + 1))
    times, item_clicks = times[item_clicks > 0], item_clicks[item_clicks > 0]

    def loss(logs: Floats) -> tuple[float, Floats]:
        sightings, strayed = times @ np.exp(logs), logs - own_rates
        expected = (item_clicks / sightings) @ times * np.exp(logs)
        value = item_clicks @ np.log(sightings) - slot_clicks @ logs + PRIOR_CLICKS * strayed @ strayed / 2
        return value, expected - slot_clicks + PRIOR_CLICKS * strayed

    from scipy.optimize import minimize  # slow to load, and few studies need it

    logs = minimize(loss, own_rates, jac=True, method="BFGS").x
    spread = diags_array(1 / (times @ np.exp(logs))) @ times @ diags_array(np.exp(logs))
    return logs, np.diag(item_clicks @ spread) - (spread.T @ diags_array(item_clicks) @ spread).toarray()
