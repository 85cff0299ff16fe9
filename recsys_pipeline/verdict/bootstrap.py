"""The one paired bootstrap over users, from which every interval and p-value comes.

values = bootstrap(*by_user([(user_ids, numerators, weights), ...]))  # one part for each fold
gaps = values[[0]] - values[1:]
significant = holm(gaps.p_value) <= ALPHA
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array
from scipy.special import ndtr, stdtr, stdtrit

from recsys_pipeline.arrays import Floats, Ids, Ints, positions
from recsys_pipeline.significance import ALPHA, POWER

DRAWS = 2000
MOST_UNITS = 10_000  # more users than this are resampled in as many random groups, which has the same variance
BLOCK_DRAWS = 250
ROUNDING = 1e-12  # a smaller difference is floating point's, not the variants'


class PerUser(NamedTuple):
    """A row's value is the sum of its numerators over the sum of its weights."""

    numerators: Floats  # rows (such as variants) by users
    weights: Floats  # by user, or shaped like the numerators where rows differ in their denominators


@dataclass(frozen=True)
class Estimates:
    """Values, and what they came to in each resample. Indexing, `-` and `combine` keep the draws paired."""

    value: Floats
    draws: Floats  # rows by draws; NaN where a resample gave a row no weight
    users: int

    def __getitem__(self, rows: Any) -> "Estimates":
        return Estimates(np.atleast_1d(self.value[rows]), np.atleast_2d(self.draws[rows]), self.users)

    def __sub__(self, other: "Estimates") -> "Estimates":
        return Estimates(self.value - other.value, self.draws - other.draws, min(self.users, other.users))

    def combine(self, coefficients: Floats) -> "Estimates":
        """A new row for each row of coefficients, such as a mean over seeds."""
        sparse = csr_array(coefficients)  # or one row's NaN would spread to all, times 0
        return Estimates(sparse @ self.value, sparse @ self.draws, self.users)

    @property
    def low(self) -> Floats:
        return self._interval[0]

    @property
    def high(self) -> Floats:
        return self._interval[1]

    @cached_property
    def error(self) -> Floats:
        """The standard error."""
        return np.nanstd(self.draws, axis=1) * np.sqrt(self.users / self._freedom)

    @cached_property
    def p_value(self) -> Floats:
        """Two-sided, against 0. Read from the standard error, since counting draws is too coarse for Holm."""
        size = np.where(np.abs(self.value) > ROUNDING, np.abs(self.value), 0.0)
        tails = 2 * stdtr(self._freedom, -size / np.maximum(self.error, ROUNDING))
        # A few users who all agree have no spread, but show no more than a sign test would.
        return np.clip(tails, min(1.0, 0.5 ** (self.users - 1)), 1.0)

    def detectable(self, comparisons: int = 1) -> Floats:
        """The smallest true value found with 80% power, at Holm's first threshold for that many comparisons."""
        quantiles = stdtrit(self._freedom, [1 - ALPHA / 2 / max(comparisons, 1), POWER])
        return quantiles.sum() * self.error

    @property
    def _freedom(self) -> int:
        return max(self.users - 1, 1)

    @cached_property
    def _interval(self) -> Floats:
        """The 95% percentile interval, widened as Student's is where users are few."""
        tail = ndtr(np.sqrt(self.users / self._freedom) * stdtrit(self._freedom, ALPHA / 2))
        quantile = np.nanquantile if np.isnan(self.draws).any() else np.quantile
        return quantile(self.draws, [tail, 1 - tail], axis=1).reshape(2, -1)


def by_user(parts: Iterable[tuple[Ids, Floats, Floats]], among: Ids | None = None) -> PerUser:
    """Sum each user's queries over all parts, so that they move together.

    A part is (the user of each query, numerators, weights), with the same rows in every part. The columns are the
    users in the order of their ids, or else exactly `among`.
    """
    parts = list(parts)
    users = pa.concat_arrays([ids for ids, *_ in parts]).unique().sort() if among is None else among
    numerators: Any = 0.0
    weights: Any = 0.0
    for ids, part_numerators, part_weights in parts:
        owners = _membership(positions(ids, users), len(users))
        numerators, weights = numerators + part_numerators @ owners, weights + part_weights @ owners
    return PerUser(numerators, weights)


def bootstrap(numerators: Floats, weights: Floats | None = None, seed: int = 0, draws: int = DRAWS) -> Estimates:
    """Resample users once for all rows, so stack all that will be compared. Without weights, users count alike."""
    numerators = np.atleast_2d(numerators)
    weights = np.atleast_2d(np.ones(numerators.shape[1]) if weights is None else weights)
    counted = weights.any(axis=0)
    rows, users = np.vstack([numerators[:, counted], weights[:, counted]]).astype(float), int(counted.sum())
    rng = np.random.default_rng(seed)
    if users > MOST_UNITS:
        rows = rows @ _membership(rng.permutation(users) % MOST_UNITS, MOST_UNITS)
    units, sums = rows.shape[1], [rows.sum(axis=1, keepdims=True)]
    for start in range(0, draws, BLOCK_DRAWS):
        picks = rng.integers(0, max(units, 1), (min(BLOCK_DRAWS, draws - start), units))
        sums.append(rows @ np.array([np.bincount(pick, minlength=units) for pick in picks], float).T)
    above, below = np.split(np.hstack(sums), [len(numerators)])
    ratios = np.divide(above, below, out=np.full(above.shape, np.nan), where=below != 0)
    return Estimates(ratios[:, 0], ratios[:, 1:], users)


def seeds_agree(first: Sequence[float] | Floats, second: Sequence[float] | Floats) -> bool:
    """Whether at least two thirds of the seeds have the sign of the averaged difference.

    Equally many seeds are paired in order. Otherwise every seed of one meets every seed of the other.
    """
    gaps = np.subtract(first, second) if len(first) == len(second) else np.subtract.outer(first, second)
    return bool(3 * np.count_nonzero(gaps * gaps.mean() > 0) >= 2 * gaps.size)


def _membership(group: Ints, groups: int) -> csr_array:
    """Members by groups. A member of group -1 is in none."""
    members = np.flatnonzero(group >= 0)
    return csr_array((np.ones(len(members)), (members, group[members])), shape=(len(group), groups))
