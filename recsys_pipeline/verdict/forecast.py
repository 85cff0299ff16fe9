"""Each variant's online result, forecast from all the evidence: a Gaussian process over the variants.

It follows Konyushkova et al., Active Offline Policy Selection, 2021. A variant's quality is measured as a share of the
best offline value. Each offline estimate is the quality, plus its sampling noise, plus a bias that like variants
share. Each arm's result is its experiment's level, plus a multiple of the quality, plus binomial noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.special import softmax

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.verdict.bootstrap import ALPHA, Estimates

DRAWS = 4000
# How far each kind of offline estimate is from the truth beyond its sampling noise, as a share of the best value.
BIAS = {"logged": 0.3, "direct": 0.07, "dr": 0.07, "unbiased": 0.07}
SHARED_BIAS = 0.08  # that no further offline estimate removes: all count positives, and none counts what follows
SINGULARITY, SHORTFALL_DOUBT = 0.01, 0.12
# No study knows these, so the forecast averages over them by how well each explains the online results.
SLOPES = np.geomspace(0.02, 2.5, 13)  # online lift for each unit of offline lift
BIAS_MULTIPLES = (0.5, 1.0, 2.0, 4.0)
UNSTATED_NOISES = (0.005, 0.02, 0.06)  # of a result without counts, relative to its experiment's mean
LEVEL_VARIANCE = 9.0
JITTER = 1e-8
MOST_CHECKED = 12


class OfflineEstimate(NamedTuple):
    values: Estimates  # by variant
    bias: float | Floats  # one of `BIAS`, or one for each variant


@dataclass(frozen=True)
class Forecast:
    """In the online metric's units, at the last experiment's level. Until then, in the first offline estimate's."""

    names: list[str]
    value: Floats
    draws: Floats  # variants by draws
    tested: Mask

    def table(self) -> pd.DataFrame:
        low, high = np.quantile(self.draws, [ALPHA / 2, 1 - ALPHA / 2], axis=1)
        chance_best = np.bincount(self.draws.argmax(axis=0), minlength=len(self.names)) / self.draws.shape[1]
        columns = {"variant": self.names, "value": self.value, "low": low, "high": high}
        rows = pd.DataFrame(columns | {"chance_best": chance_best, "tested": self.tested})
        return rows.iloc[np.lexsort((np.array(self.names), -self.value.round(12)))].reset_index(drop=True)

    def lift(self, name: str, baseline: str) -> list[float]:
        """With its interval, relative to the size of the baseline's forecast."""
        row, base = self.names.index(name), self.names.index(baseline)
        gaps = np.quantile(self.draws[row] - self.draws[base], [ALPHA / 2, 1 - ALPHA / 2])
        return [gap / (abs(self.value[base]) or np.nan) for gap in (self.value[row] - self.value[base], *gaps)]

    def chance_to_beat(self, name: str, by: float = 0.0) -> Floats:
        """Each variant's chance to be ahead of this one by more than a relative margin."""
        other = self.draws[self.names.index(name)]
        return np.mean(self.draws > other + by * np.abs(other), axis=1)


class Forecaster:
    """`offline` starts with the best estimate. `likeness` says how the variants' biases covary."""

    def __init__(
        self, names: Sequence[str], offline: Sequence[OfflineEstimate], likeness: Floats, seed: int = 0
    ) -> None:
        self._names, self._seed = list(names), seed
        self._unit = _unit(offline[0].values)
        self._mean, self._covariance = _as_quality(offline[0], likeness)
        for further in offline[1:]:
            seen, error = _as_quality(further, likeness)
            # A small test has no hit at all in most places where lists differ, and its resamples then show no noise
            # there. So its usual noise is added in every direction, or those places would pass for proven ties.
            error = error + _usual_noise(further.values) * (likeness + np.eye(len(seen)))
            gain = np.linalg.solve(self._covariance + error + LEVEL_VARIANCE, self._covariance).T
            self._mean = self._mean + gain @ (seen - self._mean)
            self._covariance = self._covariance - gain @ self._covariance
        self._covariance = self._covariance + SHARED_BIAS**2 * likeness
        # Each variant has a little that is its own, and a poor one more: its like were seldom looked at closely.
        shortfall = np.clip(self._mean.max() - self._mean, 0, 1)
        self._covariance = self._covariance + np.diag((SINGULARITY + SHORTFALL_DOUBT * shortfall) ** 2)
        sizes, directions = np.linalg.eigh(self._covariance)
        # The symmetric root is the same whichever directions are found among equal sizes.
        root = directions * np.sqrt(np.maximum(sizes, 0)) @ directions.T
        self._deviations = root @ _mirrored(np.random.default_rng(seed), len(root))

    def forecast(self, online: pd.DataFrame | None = None) -> Forecast:
        """`online` has experiment, variant and value, and maybe users and conversions. Its last row is the latest."""
        if online is not None:
            online = online[online.variant.isin(self._names)]
        if online is None or not len(online):
            draws = self._mean[:, None] + self._deviations
            return Forecast(self._names, self._unit * self._mean, self._unit * draws, np.zeros(len(draws), bool))
        value, draws = self._given(online, range(len(self._names)))
        return Forecast(self._names, value, draws, np.isin(self._names, online.variant))

    def checks(self, online: pd.DataFrame) -> pd.DataFrame:
        """The latest arms' results, each beside what all the other results and the offline evidence foresee."""
        online, rows = online[online.variant.isin(self._names)], []
        for at, arm in online.tail(MOST_CHECKED).iterrows():
            others = online.drop(index=at)
            # Its own experiment goes last, to give the level.
            others = others.sort_values("experiment", key=partial(np.equal, arm.experiment), kind="stable")
            if (others.experiment == arm.experiment).any():
                (value,), draws = self._given(others, [self._names.index(arm.variant)])
                rows.append(
                    (arm.experiment, arm.variant, arm.value, value, *np.quantile(draws, [ALPHA / 2, 1 - ALPHA / 2]))
                )
        return pd.DataFrame(rows, columns=["experiment", "variant", "result", "forecast", "low", "high"])

    def _given(self, online: pd.DataFrame, wanted: Sequence[int]) -> tuple[Floats, Floats]:
        """The posterior means and draws of the `wanted` variants."""
        arms, experiment = pd.Index(self._names).get_indexer(online.variant), pd.factorize(online.experiment)[0]
        scale = _scales(online, experiment)
        results, centred = online.value.to_numpy() / scale, self._mean - self._mean[arms].mean()
        surplus = results - results.mean()
        same, with_last = experiment == experiment[:, None], experiment == experiment[-1]
        settings, evidence, solvers = list(product(SLOPES, BIAS_MULTIPLES, _noises(online, scale))), [], []
        for slope, multiple, noise in settings:
            among = (slope * multiple) ** 2 * self._covariance[np.ix_(arms, arms)] + LEVEL_VARIANCE * same
            solvers.append(factor := cho_factor(among + np.diag(noise**2 + JITTER)))
            surprise = surplus - slope * centred[arms]
            fit = -surprise @ cho_solve(factor, surprise) / 2 - np.log(np.diagonal(factor[0])).sum()
            evidence.append(fit - (np.log(slope / 0.7) / 1.2) ** 2 / 2 - (np.log(multiple) / 0.6) ** 2 / 2)
        chances, rng = softmax(evidence), np.random.default_rng([self._seed, 1])
        setting_of = np.searchsorted(np.cumsum(chances), (np.arange(DRAWS) + 0.5) / DRAWS)
        levels = np.sqrt(LEVEL_VARIANCE) * _mirrored(rng, experiment.max() + 1)
        errors = _mirrored(rng, len(arms))
        value, draws = np.zeros(len(wanted)), np.empty((len(wanted), DRAWS))
        for at, (slope, multiple, noise) in enumerate(settings):
            with_arms = (slope * multiple) ** 2 * self._covariance[np.ix_(wanted, arms)] + LEVEL_VARIANCE * with_last
            gain = cho_solve(solvers[at], with_arms.T).T
            mean = slope * centred[list(wanted)] + gain @ (surplus - slope * centred[arms])
            value += chances[at] * mean
            # A draw from the prior becomes one from the posterior when it is corrected as the mean was.
            drawn = np.flatnonzero(setting_of == at)
            prior = slope * multiple * self._deviations[:, drawn]
            seen = prior[arms] + levels[np.ix_(experiment, drawn)] + noise[:, None] * errors[:, drawn]
            draws[:, drawn] = mean[:, None] + prior[list(wanted)] + levels[experiment[-1], drawn] - gain @ seen
        bounds = (0, 1) if "conversions" in online else (-np.inf, np.inf)
        value, draws = (np.clip((found + results.mean()) * scale[-1], *bounds) for found in (value, draws))
        return value, draws


def _unit(values: Estimates) -> float:
    return float(values.value.max()) if values.value.max() > 0 else 1.0


def _usual_noise(values: Estimates) -> float:
    """The mean sampling variance, on the scale of quality."""
    return float(np.mean(np.nan_to_num(values.error) ** 2)) / _unit(values) ** 2


def _as_quality(estimate: OfflineEstimate, likeness: Floats) -> tuple[Floats, Floats]:
    """Its values as shares of the best, and the covariance of their errors."""
    values, unit = estimate.values, _unit(estimate.values)
    noise = np.nan_to_num(values.draws - values.value[:, None]) / unit
    bias = np.broadcast_to(estimate.bias, len(noise))
    covariance = noise @ noise.T / noise.shape[1] + np.outer(bias, bias) * likeness
    return values.value / unit, covariance + JITTER * np.eye(len(noise))


def _mirrored(rng: np.random.Generator, rows: int) -> Floats:
    """Normal draws in opposite pairs, so that their mean is 0."""
    half = rng.standard_normal((rows, DRAWS // 2))
    return np.stack([half, -half], axis=2).reshape(rows, DRAWS)


def _scales(online: pd.DataFrame, experiment: Ints) -> Floats:
    """For each arm, the size of its experiment's results. A season multiplies them, and shared arms show by what."""
    values = online.value.to_numpy()
    if not (values > 0).all():
        return np.full(len(values), np.abs(values).mean() or 1.0)
    in_experiment, of_variant = (
        pd.get_dummies(experiment).to_numpy(float),
        pd.get_dummies(online.variant).to_numpy(float),
    )
    design = np.hstack([in_experiment, of_variant])
    ridge = np.diag([0.0] * in_experiment.shape[1] + [1e-3] * of_variant.shape[1])
    effects = np.linalg.solve(design.T @ design + ridge, design.T @ np.log(values))
    return np.exp(in_experiment @ effects[: in_experiment.shape[1]])


def _noises(online: pd.DataFrame, scale: Floats) -> list[Floats]:
    """The arms' standard errors: known from counts, or else several possibilities."""
    if "conversions" not in online or "users" not in online:
        return [np.full(len(online), noise) for noise in UNSTATED_NOISES]
    rate = ((online.conversions + 0.5) / (online.users + 1)).to_numpy()
    return [np.sqrt(rate * (1 - rate) / online.users.to_numpy()) / scale]
