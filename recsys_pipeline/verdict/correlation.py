"""Correlations of many rows with one, within groups of columns."""

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats, Ints

DIGITS = 12  # values that differ only beyond these are tied


def standardised(values: Floats, groups: Ints | None = None, ranked: bool = False) -> Floats:
    """Rows whose dot products are correlations: the mean of those within each group, by degrees of freedom."""
    values = np.atleast_2d(values).round(DIGITS)
    groups = np.zeros(values.shape[1], int) if groups is None else groups
    result, freedom = np.zeros(values.shape), max(len(groups) - len(set(groups)), 1)
    for group in set(groups):
        part = values[:, groups == group]
        part = pd.DataFrame(part).rank(axis=1).to_numpy() if ranked else part
        varies = np.ptp(part, axis=1, keepdims=True) > 0
        part = (part - part.mean(axis=1, keepdims=True)) * varies
        length = np.where(varies, np.linalg.norm(part, axis=1, keepdims=True), 1)
        result[:, groups == group] = part / length * np.sqrt((part.shape[1] - 1) / freedom)
    return result


def correlations(rows: Floats, other: Floats, groups: Ints | None = None, ranked: bool = False) -> Floats:
    """Pearson's, or Spearman's if `ranked`. A constant has none."""
    first, second = standardised(rows, groups, ranked), standardised(other, groups, ranked)[0]
    return np.where(first.any(axis=1) & second.any(), first @ second, np.nan).round(DIGITS)


def kendall_tau(first: Floats, second: Floats) -> float | None:
    """Tau-b. scipy.stats has it too, but is slow to import."""
    a, b = (np.sign(np.subtract.outer(part, part).round(DIGITS)) for part in (first, second))
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())) if a.any() and b.any() else None
