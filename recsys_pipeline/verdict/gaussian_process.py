"""The one Gaussian process over variants, and what experiments tell it.

Each experiment has a level of its own, so it shows only how its arms differ. However many there are, they therefore
reduce to at most one observation for each variant.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints

NEGLIGIBLE = 1e-10  # of the greatest precision


def covariance_root(covariance: Floats) -> Floats:
    """It turns independent normal draws into ones with this covariance.

    It is the symmetric root, which is the same whichever directions are found among equal sizes.
    """
    sizes, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(sizes, 0)) @ directions.T


class Observations(NamedTuple):
    """A row for each arm of each experiment."""

    variant: Ints
    experiment: Ints  # numbered from 0
    value: Floats
    noise: Floats  # its standard error


class GaussianProcess:
    """`kernel` says how the variants' values covary. Each method takes a `scale` by which their spread is multiplied.

    By default nothing is assumed of the experiments' levels.
    """

    def __init__(self, kernel: Floats, seen: Observations, level_variance: float = np.inf) -> None:
        self._arms, arm = np.unique(seen.variant, return_inverse=True)
        weight = seen.noise**-2.0
        weights = csr_array((weight, (seen.experiment, arm)))  # experiments by arms
        totals = weights.sum(axis=1) + 1 / level_variance
        levels = np.bincount(seen.experiment, weight * seen.value) / totals
        precision = np.diag(weights.sum(axis=0)) - (weights.T @ (weights / totals[:, None])).toarray()
        sizes, directions = np.linalg.eigh(precision)
        is_kept = sizes > NEGLIGIBLE * sizes.max()
        roots, directions = np.sqrt(sizes[is_kept]), directions[:, is_kept]
        # Contrasts between the arms, each with a noise of 1, and turned so that they are independent.
        contrasts = (directions * roots).T
        self._sizes, turn = np.linalg.eigh(contrasts @ kernel[np.ix_(self._arms, self._arms)] @ contrasts.T)
        self._contrasts, self._unit_contrasts = turn.T @ contrasts, turn.T @ directions.T
        surplus = np.bincount(arm, weight * (seen.value - levels[seen.experiment]))
        self._observed = turn.T @ (directions.T @ surplus / roots)
        # What no values of the variants could explain: how the same arms differ from one experiment to the next.
        misfit = weight @ (seen.value * (seen.value - levels[seen.experiment])) - self._observed @ self._observed
        self._unexplained = (np.log(weight).sum() - np.log(totals).sum() - misfit) / 2
        self._with_contrasts = kernel[:, self._arms] @ self._contrasts.T

    def log_evidence(self, mean: Floats, scale: float) -> float:
        """How well this prior explains the results, but for a constant."""
        surprise, variances = self._observed - self._contrasts @ mean[self._arms], self._variances(scale)
        return float(self._unexplained - np.sum(surprise**2 / variances + np.log(variances)) / 2)

    def corrected(self, prior: Floats, scale: float = 1.0, errors: Floats | None = None) -> Floats:
        """Makes each column of the prior one of the posterior: its mean, or a draw with normal `errors`."""
        surprise = self._observed[:, None] - self._contrasts @ prior[self._arms]
        if errors is not None:
            # They are drawn for the arms and not for the contrasts, whose signs and order are arbitrary.
            surprise -= self._unit_contrasts @ errors[self._arms]
        return prior + scale**2 * self._with_contrasts @ (surprise / self._variances(scale)[:, None])

    def _variances(self, scale: float) -> Floats:
        return scale**2 * np.maximum(self._sizes, 0) + 1
