"""Each variant's online result, forecast from all the evidence: a Gaussian process over the variants.

It follows Konyushkova et al., Active Offline Policy Selection, 2021. A variant's quality is measured as a share of the
best offline value. Each offline estimate is the quality, plus its sampling noise, plus a bias that like variants
share. An arm's result, as a logarithm, is its experiment's level, plus a multiple of the quality's, plus noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from recsys_pipeline.arrays import Floats, Mask
from recsys_pipeline.experiments.arms import Experiment
from recsys_pipeline.significance import ALPHA
from recsys_pipeline.verdict.bootstrap import Estimates
from recsys_pipeline.verdict.gaussian_process import GaussianProcess, Observations, covariance_root
from recsys_pipeline.verdict.online_scale import Scale, scaled_results

DRAWS = 4000
# How far each kind of offline estimate is from the truth beyond its sampling noise, as a share of the best value.
BIAS = {"logged": 0.3, "direct": 0.07, "dr": 0.07, "unbiased": 0.07}
# The figures below were set on other worlds than the selection benchmark reports.
SHARED_BIAS = 0.14  # that no further offline estimate removes: all count positives, and none counts what follows
SINGULARITY, SHORTFALL_DOUBT = 0.015, 0.28
# No study knows the next two, so the forecast averages over them by how well each explains the online results.
# Each has a usual value, and a doubt about its logarithm.
SLOPES, USUAL_SLOPE, SLOPE_DOUBT = np.geomspace(0.05, 5, 13), 1.0, 0.9  # online lift for each unit of offline lift
BIAS_MULTIPLES, USUAL_MULTIPLE, MULTIPLE_DOUBT = (0.5, 1.0, 2.0, 4.0), 1.25, 0.6
UNSTATED_NOISES = (0.005, 0.02, 0.06)  # of a result without a variance, as a share of it
LEAST_QUALITY = 0.25  # a list that scores nothing offline still earns something online
LEAST_VALUE = 1e-3  # of the best offline value. A forecast is never 0, so that lifts over it exist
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
        size = abs(self.value[base]) or np.nan
        lifts = (self.draws[row] - self.draws[base]) / (self.draws[base] if self.draws[base].min() > 0 else size)
        return [(self.value[row] - self.value[base]) / size, *np.quantile(lifts, [ALPHA / 2, 1 - ALPHA / 2])]

    def chance_to_beat(self, name: str, by: float = 0.0) -> Floats:
        """Each variant's chance to be ahead of this one by more than a relative margin."""
        other = self.draws[self.names.index(name)]
        return np.mean(self.draws > other + by * np.abs(other), axis=1)


class Forecaster:
    """`offline` starts with the best estimate. `likeness` says how the variants' biases covary."""

    def __init__(
        self, names: Sequence[str], offline: Sequence[OfflineEstimate], likeness: Floats, seed: int = 0
    ) -> None:
        self._names, self._seed, self._offline = list(names), seed, offline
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
        root = covariance_root(self._covariance)
        self._deviations = root @ _mirrored(np.random.default_rng(seed), len(root))

    def forecast(self, experiments: Sequence[Experiment] = ()) -> Forecast:
        """From valid experiments, the latest last."""
        online, scale = self._results(experiments)
        if not len(online):
            prior = self._unit * np.maximum(self._mean, LEAST_VALUE)
            return Forecast(self._names, prior, prior[:, None] * np.exp(self._deviations), np.zeros(len(prior), bool))
        value, draws = self._given(online, online.experiment.iloc[-1])
        return Forecast(
            self._names, scale.back(value), scale.back(draws), np.isin(self._names, online.variant.unique())
        )

    def leads_over(self, baseline: str) -> list[str]:
        """The variants that some offline estimate puts above it."""
        values = np.array([estimate.values.value for estimate in self._offline])
        is_ahead = (values > values[:, [self._names.index(baseline)]]).any(axis=0)
        return [self._names[row] for row in np.flatnonzero(is_ahead)]

    def checks(self, experiments: Sequence[Experiment], baseline: str | None = None) -> pd.DataFrame:
        """The latest arms' results, each beside what the offline evidence and the experiments before it foresaw.

        Nobody can foresee an experiment's level, so its control gives that. The interval is that of the result, and
        so holds the arm's own noise too.
        """
        (online, scale), rows = self._results(experiments), []
        order = {experiment.name: place for place, experiment in enumerate(experiments)}
        online = online.assign(place=online.experiment.map(order)).sort_values("place", kind="stable")
        controls = online.sort_values("variant", key=lambda names: names != baseline, kind="stable")
        controls = controls.drop_duplicates("experiment")
        errors = _mirrored(np.random.default_rng([self._seed, 2]), 1)[0]
        for name, arms in online.drop(controls.index).tail(MOST_CHECKED).groupby("experiment", sort=False):
            known = pd.concat([online[online.place < order[name]], controls[controls.experiment == name]])
            values, draws = self._given(known, str(name))
            for arm in arms.fillna({"noise": UNSTATED_NOISES[1]}).itertuples():
                at = self._names.index(arm.variant)
                low, high = np.quantile(draws[at] + arm.noise * errors, [ALPHA / 2, 1 - ALPHA / 2])
                figures = scale.back(np.array([values[at], low, high]))
                rows.append((name, arm.variant, arm.result, *figures, low <= arm.value <= high))
        return pd.DataFrame(rows, columns=["experiment", "variant", "result", "forecast", "low", "high", "held"])

    def _results(self, experiments: Sequence[Experiment]) -> tuple[pd.DataFrame, Scale]:
        # The last one sets the units, and credits are no units that anybody sells in.
        online, scale = scaled_results(sorted(experiments, key=lambda experiment: not experiment.is_interleaved))
        online = online[online.variant.isin(self._names)]
        return online[online.duplicated("experiment", keep=False)], scale

    def _given(self, online: pd.DataFrame, level_of: str) -> tuple[Floats, Floats]:
        """The posterior's mean and draws, at the level of one experiment."""
        with threadpool_limits(1):  # on a busy machine, threads wait for each other longer than small matrices take
            return self._posterior(online, level_of)

    def _posterior(self, online: pd.DataFrame, level_of: str) -> tuple[Floats, Floats]:
        arms, experiment = pd.Index(self._names).get_indexer(online.variant), pd.factorize(online.experiment)[0]
        prior = np.log(LEAST_QUALITY + (1 - LEAST_QUALITY) * np.maximum(self._mean, 0))
        settings, evidence = [], []
        for unstated in UNSTATED_NOISES if online.noise.isna().any() else UNSTATED_NOISES[:1]:
            seen = Observations(arms, experiment, online.value.to_numpy(), online.noise.fillna(unstated).to_numpy())
            process = GaussianProcess(self._covariance, seen)
            for slope, multiple in product(SLOPES, BIAS_MULTIPLES):
                spread = multiple * np.sqrt(slope)  # where offline lifts are worth little, variants still differ online
                settings.append((process, seen, slope, spread))
                doubts = np.log([slope / USUAL_SLOPE, multiple / USUAL_MULTIPLE]) / [SLOPE_DOUBT, MULTIPLE_DOUBT]
                evidence.append(process.log_evidence(slope * prior, spread) - doubts @ doubts / 2)
        chances, rng = softmax(evidence), np.random.default_rng([self._seed, 1])
        setting_of = np.searchsorted(np.cumsum(chances), (np.arange(DRAWS) + 0.5) / DRAWS)
        level_errors, errors = _mirrored(rng, 1)[0], _mirrored(rng, len(prior))
        value, draws = np.zeros(len(prior)), np.empty((len(prior), DRAWS))
        in_level = (online.experiment == level_of).to_numpy()
        for at, (process, seen, slope, spread) in enumerate(settings):
            drawn, weights = np.flatnonzero(setting_of == at), seen.noise[in_level] ** -2
            mean = process.corrected(slope * prior[:, None], spread)
            found = process.corrected(
                slope * prior[:, None] + spread * self._deviations[:, drawn], spread, errors[:, drawn]
            )
            found = np.hstack([mean, found])
            found += weights @ (seen.value[in_level, None] - found[arms[in_level]]) / weights.sum()
            value += chances[at] * found[:, 0]
            draws[:, drawn] = found[:, 1:] + level_errors[drawn] / np.sqrt(weights.sum())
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
