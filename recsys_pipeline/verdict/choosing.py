"""The ways of choosing one configuration (metric, k and coefficient) from a few online results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.metrics.registry import LIST_METRICS
from recsys_pipeline.verdict.correlation import correlations, standardised
from recsys_pipeline.verdict.gaussian_process import GaussianProcess, Observations
from recsys_pipeline.verdict.tradeoffs import by_configuration

# The Gaussian process of `predicted`, in units of the metrics' spread. Set on the benchmark's development shops.
LENGTH, NOISE, LEVEL = 2.0, 0.1, 10.0


@dataclass(frozen=True)
class Arms:
    """Variants with online results, among all that have offline values."""

    labels: pd.DataFrame  # the configurations
    offline: Floats  # configurations by variants
    traits: Floats  # likewise
    columns: Ints  # each arm's variant
    results: Floats
    groups: Ints  # each arm's experiment

    @classmethod
    def of(cls, offline: pd.DataFrame, online: pd.DataFrame) -> Self:
        """With the configurations that all arms have, and the variants that have all those."""
        table = by_configuration(offline).dropna(subset=online.variant.unique()).dropna(axis=1)
        is_trait = table.index.get_level_values("metric").isin(list(LIST_METRICS))  # they are no objectives
        values, columns = table.to_numpy(), table.columns.get_indexer(online.variant)
        labels, groups = table.index[~is_trait].to_frame(index=False), pd.factorize(online.experiment)[0]
        return cls(labels, values[~is_trait], values[is_trait], columns, online.value.to_numpy(), groups)

    @property
    def values(self) -> Floats:
        return self.offline[:, self.columns]

    def only(self, kept: Mask) -> Self:
        return replace(self, columns=self.columns[kept], results=self.results[kept], groups=self.groups[kept])


def choose(arms: Arms, method: str) -> pd.DataFrame:
    """Each configuration's correlations. `merit` is the Pearson of those that the method admits; the highest wins."""
    found = arms.labels.assign(
        spearman=correlations(arms.offline, arms.results, arms.groups, ranked=True, columns=arms.columns),
        pearson=correlations(arms.offline, arms.results, arms.groups, columns=arms.columns),
    )
    found["best"] = found.spearman >= found.spearman.max() - 1e-9
    found["stability"] = found.groupby(["metric", "k"], dropna=False).best.transform("sum")
    return found.assign(merit=found.pearson.where(METHODS[method](found, arms)) if found.best.any() else np.nan)


def _by_ranks(found: pd.DataFrame, arms: Arms) -> Mask:
    """Those of the highest Spearman whose metric@k is stable."""
    return (found.best & (2 * found.stability >= found.stability.max())).to_numpy()


def _by_prediction(found: pd.DataFrame, arms: Arms) -> Mask:
    """Those whose winner is predicted to do best online, from the arms whose offline values resemble its own.

    An order of a few middling arms says little about which objective finds the very best variant.
    """
    linear = sum(_likeness(rows) for rows in (arms.offline, arms.traits) if len(rows))
    lengths = np.diagonal(linear)
    kernel = linear + np.exp((2 * linear - lengths - lengths[:, None]) / LENGTH)
    results = standardised(arms.results, arms.groups)[0]
    seen = Observations(arms.columns, arms.groups, results, np.full(len(results), NOISE**0.5))
    by_variant = GaussianProcess(kernel, seen, LEVEL).corrected(np.zeros((len(kernel), 1)))[:, 0]
    predicted = np.where(found.pearson.notna(), by_variant[arms.offline.argmax(axis=1)], -np.inf)
    return predicted == predicted.max()


def _likeness(rows: Floats) -> Floats:
    scaled = standardised(rows)
    return scaled.T @ scaled * rows.shape[1] / len(rows)


METHODS: dict[str, Callable[[pd.DataFrame, Arms], Mask]] = {"ranks": _by_ranks, "predicted": _by_prediction}
