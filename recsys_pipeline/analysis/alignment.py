"""Choosing the offline objective that agrees best with online results, and saying whether that could be luck."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np
import pandas as pd

from recsys_pipeline.analysis.bootstrap import ALPHA
from recsys_pipeline.analysis.correlation import correlations, standardised
from recsys_pipeline.analysis.online import within_noise
from recsys_pipeline.analysis.tradeoffs import by_configuration, convergence
from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.errors import UserError, suggest

REORDERINGS = 10_000
TIED = 0.001
MOST_LEFT_OUT = 40
NOT_OBJECTIVES = ("popularity", "novelty", "diversity", "coverage", "serendipity", "slot_share")


@dataclass(frozen=True)
class Alignment:
    summary: dict[str, Any]
    configurations: pd.DataFrame  # metric, k, iqr_coef, spearman, pearson, best, stability, merit, chosen


def align(
    offline: pd.DataFrame, online: pd.DataFrame, method: str = "ranks", converged_share: float = 0.5, seed: int = 0
) -> Alignment:
    """`offline` has variant, metric, k, iqr_coef and value; `online` has variant, experiment and value."""
    known = set(offline.variant)
    for name in sorted(set(online.variant) - known):
        raise UserError(f"the variant '{name}' has an online result but no offline values. {suggest(name, known)}")
    unconverged = set(convergence(offline, converged_share).query("~converged").variant) & set(online.variant)
    online = online[~online.variant.isin(unconverged)]
    online = online[online.groupby("experiment").variant.transform("size") > 1]
    if not (online.groupby("experiment").value.nunique() > 1).any():
        why = f" {len(unconverged)} did not converge (see verdict.converged_share)." if unconverged else ""
        raise UserError(f"alignment needs two variants of one experiment with different online results.{why}")
    labels, values, results, groups = arms_table(offline, online)
    found = METHODS[method](correlate(labels, values, results, groups))
    if not found.spearman.notna().any():
        raise UserError("no offline metric tells these variants apart, so none can be aligned.")
    at = int(found.merit.idxmax())
    found["chosen"] = found.index == at
    p_value = permutation_p_value(values, results, groups, seed)
    choice = _records(found.loc[[at]])[0]
    at_coefficient = found.iqr_coef.isna() if choice["iqr_coef"] is None else found.iqr_coef == choice["iqr_coef"]
    means = {
        f"mean_{kind}_{where}": _number(found[kind][rows].mean())
        for kind in ("spearman", "pearson")
        for where, rows in (("full", found.iqr_coef.isna()), ("chosen", at_coefficient))
    }
    summary = choice | {
        "p_value": p_value,
        "verdict": "supported" if p_value <= ALPHA else "insufficient",
        "method": method,
        "variants": len(online),
        "experiments": int(groups.max() + 1),
        "configurations": len(found),
        "best_configurations": int(found.best.sum()),
        "tied": _records(found[(found.merit >= found.merit[at] - TIED) & ~found.chosen]),
        **means,
        "change": None if None in means.values() else means["mean_spearman_chosen"] - means["mean_spearman_full"],
        "held_out_agreement": _held_out_agreement(labels, values, results, groups, method, seed),
        "within_noise": within_noise(online),
        "unconverged": sorted(unconverged),
    }
    return Alignment(summary, found)


def arms_table(offline: pd.DataFrame, online: pd.DataFrame) -> tuple[pd.DataFrame, Floats, Floats, Ints]:
    """The configurations that all arms have, their values by arm, and each arm's result and experiment."""
    table = by_configuration(offline[~offline.metric.isin(NOT_OBJECTIVES)]).reindex(columns=online.variant).dropna()
    results, groups = online.value.to_numpy(), pd.factorize(online.experiment)[0]
    return table.index.to_frame(index=False), table.to_numpy(), results, groups


def correlate(labels: pd.DataFrame, values: Floats, results: Floats, groups: Ints) -> pd.DataFrame:
    found = labels.assign(
        spearman=correlations(values, results, groups, ranked=True), pearson=correlations(values, results, groups)
    )
    found["best"] = found.spearman >= found.spearman.max() - 1e-9
    found["stability"] = found.groupby(["metric", "k"]).best.transform("sum")
    return found


def _by_ranks(found: pd.DataFrame) -> pd.DataFrame:
    """The highest Pearson among the configurations of highest Spearman whose metric@k is stable."""
    return found.assign(merit=found.pearson.where(found.best & (2 * found.stability >= found.stability.max())))


def _smoothed(found: pd.DataFrame) -> pd.DataFrame:
    """A few arms cannot choose among hundreds, so the coefficient and the metric@k are each chosen on their own."""
    by_coefficient = found.groupby("iqr_coef", dropna=False).pearson.transform("mean")
    by_metric = found.groupby(["metric", "k"]).pearson.transform("mean")
    return found.assign(merit=(by_coefficient + by_metric).where(found.pearson.notna()))


METHODS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {"ranks": _by_ranks, "smoothed": _smoothed}


def permutation_p_value(values: Floats, results: Floats, groups: Ints, seed: int = 0) -> float:
    """The share of reorderings, within experiments, for which some configuration does as well as the best did."""
    rows, wanted = standardised(values, groups, ranked=True), standardised(results, groups, ranked=True)[0]
    rows = np.unique(rows[rows.any(axis=1)], axis=0)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    if math.prod(math.factorial(len(own)) for own in members) <= REORDERINGS:
        orders = np.array([np.concatenate(own) for own in product(*map(permutations, members))])
    else:
        rng = np.random.default_rng(seed)
        orders = np.hstack([rng.permuted(np.tile(own, (REORDERINGS, 1)), axis=1) for own in members])
        orders[0] = np.concatenate(members)  # the observed order is one of them, so p is never 0
    best = (wanted[orders] @ rows[:, np.concatenate(members)].T).max(axis=1)
    return float(np.mean(best >= best[0] - 1e-9))


def _held_out_agreement(
    labels: pd.DataFrame, values: Floats, results: Floats, groups: Ints, method: str, seed: int
) -> float | None:
    """How often a variant that the procedure was not shown is put on the right side of another."""
    if len(results) < 5:
        return None
    right = []
    for left in np.random.default_rng(seed).permutation(len(results))[:MOST_LEFT_OUT]:
        shown = np.arange(len(results)) != left
        merit = METHODS[method](correlate(labels, values[:, shown], results[shown], groups[shown])).merit
        if merit.notna().any():
            own, others = values[merit.idxmax()], (groups == groups[left]) & (results != results[left])
            right += list((np.sign((own[left] - own[others]) * (results[left] - results[others])) + 1) / 2)
    return float(np.mean(right)) if right else None


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "metric": row.metric,
            "k": None if pd.isna(row.k) else int(row.k),
            "view": "full" if pd.isna(row.iqr_coef) else "iqr",
            **{name: _number(getattr(row, name)) for name in ("iqr_coef", "spearman", "pearson")},
        }
        for row in rows.itertuples()
    ]


def _number(value: Any) -> Any:
    return None if pd.isna(value) else float(value)
