"""Correlations of many rows with one, within groups of columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats, Ints

DIGITS = 12  # values that differ only beyond these are tied
CELLS_AT_ONCE = 100_000
FEW_MEMBERS = 16


def standardised(values: Floats, groups: Ints | None = None, ranked: bool = False) -> Floats:
    """Rows whose dot products are correlations: the mean of those within each group, by degrees of freedom."""
    values = np.atleast_2d(values)
    result = np.zeros(values.shape)
    for columns, part in standardised_parts(values, groups, ranked):
        result[:, columns] = part
    return result


def standardised_parts(
    values: Floats, groups: Ints | None = None, ranked: bool = False, columns: Ints | None = None
) -> Iterator[tuple[Ints, Floats]]:
    """Some columns of `standardised(values[:, columns])` at a time, with their places. The whole may be large."""
    by_column = np.ascontiguousarray(values.T).round(DIGITS)
    columns = np.arange(len(by_column)) if columns is None else columns
    groups = np.zeros(len(columns), int) if groups is None else groups
    freedom, order = max(len(groups) - len(np.unique(groups)), 1), np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    for size in np.unique(sizes):  # groups of one size are done together, since there may be thousands
        members, step = order[sizes == size].reshape(-1, size), max(CELLS_AT_ONCE // max(size * len(values), 1), 1)
        for start in range(0, len(members), step):
            places = members[start : start + step].T
            part = by_column[columns[places]]  # by member, group and row
            part = _ranks(part) if ranked else part
            varies = np.ptp(part, axis=0) > 0
            part = part - part.mean(axis=0)
            length = np.sqrt(np.einsum("mgr,mgr->gr", part, part))
            part *= varies * np.sqrt((size - 1) / freedom) / np.where(varies, length, 1)
            yield places.ravel(), part.reshape(places.size, len(values)).T


def _ranks(part: Floats) -> Floats:
    """Along the first axis, from any start. Ties share a rank. For a few members, comparing all pairs is quicker."""
    if len(part) > FEW_MEMBERS or np.isnan(part).any():
        return pd.DataFrame(part.reshape(len(part), -1)).rank().to_numpy().reshape(part.shape)
    wins = np.zeros(part.shape, np.int8)
    for member in part:
        wins += part > member
        wins -= part < member
    return wins / 2


def correlations(
    rows: Floats, other: Floats, groups: Ints | None = None, ranked: bool = False, columns: Ints | None = None
) -> Floats:
    """Pearson's, or Spearman's if `ranked`. A constant has none. `columns` picks those of `rows`, with repeats."""
    rows, second = np.atleast_2d(rows), standardised(other, groups, ranked)[0]
    products, varies = np.zeros(len(rows)), np.zeros(len(rows), bool)
    for places, part in standardised_parts(rows, groups, ranked, columns):
        products += np.einsum("rc,c->r", part, second[places])
        varies |= part.any(axis=1)
    return np.where(varies & second.any(), products, np.nan).round(DIGITS)


def kendall_tau(first: Floats, second: Floats) -> float | None:
    """Tau-b. scipy.stats has it too, but is slow to import."""
    a, b = (np.sign(np.subtract.outer(part, part).round(DIGITS)) for part in (first, second))
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())) if a.any() and b.any() else None
