"""Choosing the offline objective that agrees best with online results, and saying whether that could be luck."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.experiments.arms import Experiment
from recsys_pipeline.experiments.readout import arm_summaries, within_noise
from recsys_pipeline.experiments.validity import split_faults
from recsys_pipeline.significance import ALPHA
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.bootstrap import ROUNDING
from recsys_pipeline.verdict.choosing import Arms, choose
from recsys_pipeline.verdict.correlation import DIGITS, standardised, standardised_parts
from recsys_pipeline.verdict.gaussian_process import covariance_root
from recsys_pipeline.verdict.tradeoffs import convergence

REORDERINGS = 10_000
TIED = 0.001
MOST_LEFT_OUT = 40
MANY_ARMS = 400  # beyond which reorderings are as good as normal, and a few arms hardly move the choice


class Configuration(BaseModel):
    """A way of judging variants offline, with its correlations with the online results."""

    metric: str
    k: int | None
    view: str
    iqr_coef: float | None
    spearman: float | None
    pearson: float | None


class AlignmentSummary(Configuration):
    """The chosen configuration, and how far to trust it."""

    p_value: float
    verdict: Literal["supported", "insufficient"]
    method: str
    variants: int
    experiments: int
    configurations: int
    best_configurations: int
    tied: list[Configuration]
    mean_spearman_full: float | None
    mean_spearman_chosen: float | None
    mean_pearson_full: float | None
    mean_pearson_chosen: float | None
    change: float | None
    held_out_agreement: float | None
    within_noise: list[list[str]]  # pairs of arms
    unconverged: list[str]


class StudyAlignment(AlignmentSummary):
    source: str  # of the online results, in words
    test: str  # behind the offline values
    own_spearman: float | None  # of the objective that the study states

    @property
    def objective(self) -> Objective:
        return Objective.model_validate(self.model_dump(include=set(Objective.model_fields) - {"view"}))


@dataclass(frozen=True)
class Alignment:
    summary: AlignmentSummary
    configurations: pd.DataFrame  # metric, k, iqr_coef, spearman, pearson, best, stability, merit, chosen


def align(
    offline: pd.DataFrame,
    experiments: Sequence[Experiment],
    method: str = "ranks",
    converged_share: float = 0.5,
    seed: int = 0,
    noise: pd.DataFrame | None = None,
) -> Alignment:
    """`offline` has variant, metric, k, iqr_coef and value. Experiments with a faulty split are left out.

    Where a test stands in for online results, `noise` has each variant's error in each resample of that test's users.
    """
    known, faults = set(offline.variant.unique()), split_faults(experiments)
    experiments = [experiment for experiment in experiments if experiment.name not in faults]
    online = _results(experiments)
    if unknown := min(set(online.variant) - known, default=None):
        cure = suggest(unknown, known)
        raise UserError(f"the variant '{unknown}' has an online result but no offline values. {cure}")
    failed = set(convergence(offline, converged_share).query("~converged").variant)
    unconverged = failed & set(online.variant)
    online = online[~online.variant.isin(unconverged)]
    online = online[online.groupby("experiment").variant.transform("size") > 1]
    if not (online.groupby("experiment").value.nunique() > 1).any():
        why = f" {len(unconverged)} score far below the best (see verdict.converged_share)." if unconverged else ""
        why += f" {len(faults)} experiments do not count, since their split is faulty or not stated." if faults else ""
        raise UserError(f"alignment needs two variants of one experiment with different online results.{why}")
    arms = Arms.of(offline[~offline.variant.isin(failed)], online)
    found = choose(arms, method)
    if not found.spearman.notna().any():
        raise UserError("no offline metric tells these variants apart, so none can be aligned.")
    at = int(found.merit.idxmax())
    found["chosen"] = found.index == at
    if noise is None and len(online) > MANY_ARMS:
        p_value = normal_p_value(arms, float(found.spearman.max()), seed)
    elif noise is None:
        p_value = permutation_p_value(arms.values, arms.results, arms.groups, seed)
    else:
        p_value = stand_in_p_value(arms.values, arms.results, noise.loc[online.variant].to_numpy())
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
        "experiments": int(arms.groups.max() + 1),
        "configurations": len(found),
        "best_configurations": int(found.best.sum()),
        "tied": _records(found[(found.merit >= found.merit[at] - TIED) & ~found.chosen]),
        **means,
        "change": None if None in means.values() else means["mean_spearman_chosen"] - means["mean_spearman_full"],
        "held_out_agreement": _held_out_agreement(arms, method, seed),
        "within_noise": [pair for pair in within_noise(experiments) if not unconverged.intersection(pair)],
        "unconverged": sorted(unconverged),
    }
    return Alignment(AlignmentSummary.model_validate(summary), found)


def _results(experiments: Sequence[Experiment]) -> pd.DataFrame:
    """variant, experiment and value. Experiments with the same arms, such as the days of one, count as one."""
    alike: dict[tuple[str, frozenset[str]], list[Experiment]] = {}
    for experiment in experiments:
        alike.setdefault((experiment.outcome, frozenset(experiment.users)), []).append(experiment)
    joined = [
        replace(found[0], periods=[period for one in found for period in one.periods]) for found in alike.values()
    ]
    rows = [(name, one.name, arm.mean) for one in joined for name, arm in arm_summaries(one).items()]
    return pd.DataFrame(rows, columns=["variant", "experiment", "value"]).sort_values(["experiment", "variant"])


def permutation_p_value(values: Floats, results: Floats, groups: Ints, seed: int = 0) -> float:
    """The share of reorderings, within experiments, for which some configuration does as well as the best did."""
    rows, wanted = standardised(values, groups, ranked=True), standardised(results, groups, ranked=True)[0]
    rows = np.unique(rows[rows.any(axis=1)], axis=0)
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    if math.prod(math.factorial(len(group)) for group in members) <= REORDERINGS:
        orders = np.array([np.concatenate(order) for order in product(*map(permutations, members))])
    else:
        rng = np.random.default_rng(seed)
        orders = np.hstack([rng.permuted(np.tile(group, (REORDERINGS, 1)), axis=1) for group in members])
        orders[0] = np.concatenate(members)  # the observed order is one of them, so p is never 0
    best = (wanted[orders] @ rows[:, np.concatenate(members)].T).max(axis=1)
    return float(np.mean(best >= best[0] - 1e-9))


def normal_p_value(arms: Arms, best_spearman: float, seed: int = 0) -> float:
    """As `permutation_p_value`, from normal draws with the covariance of the correlations over all reorderings."""
    groups, wanted = arms.groups, standardised(arms.results, arms.groups, ranked=True)[0]
    spread = np.sqrt(np.bincount(groups, wanted**2) / np.maximum(np.bincount(groups) - 1, 1))[groups]
    orders = np.unique(pd.DataFrame(arms.offline.round(DIGITS)).rank(axis=1).to_numpy(), axis=0)
    covariance = np.zeros((len(orders), len(orders)))
    for places, part in standardised_parts(orders, groups, ranked=True, columns=arms.columns):
        part *= spread[places]
        covariance += part @ part.T
    varies = np.diagonal(covariance) > 0
    root, rng = covariance_root(covariance[np.ix_(varies, varies)]), np.random.default_rng(seed)
    draws = (rng.standard_normal((REORDERINGS // 10, len(root))) @ root for _ in range(10))
    best = np.concatenate([drawn.max(axis=1) for drawn in draws])
    return float((1 + np.sum(best[1:] >= best_spearman)) / len(best))  # the observed order stands in for the first


def stand_in_p_value(values: Floats, results: Floats, noise: Floats) -> float:
    """How often a test's own noise, given as variants by resamples, is matched as well as its results were.

    Similar variants share their noise, so their results cannot be reordered. Nor is a match worth anything unless
    the test tells the variants apart at all, so the p-value is at least that of the greatest difference.
    """
    outcomes = np.column_stack([results, noise]).T
    best = (standardised(outcomes, ranked=True) @ standardised(values, ranked=True).T).max(axis=1)
    centred = outcomes - outcomes.mean(axis=1, keepdims=True)
    greatest = np.abs(centred / np.maximum(centred[1:].std(axis=0), ROUNDING)).max(axis=1)
    return float(max(np.mean(best >= best[0] - 1e-9), np.mean(greatest >= greatest[0])))


def _held_out_agreement(arms: Arms, method: str, seed: int) -> float | None:
    """How often a variant whose result the procedure was not shown is put on the right side of another."""
    results, groups, right = arms.results, arms.groups, []
    if len(results) < 5:
        return None
    left_out = np.random.default_rng(seed).permutation(len(results))[:MOST_LEFT_OUT]
    for together in left_out[None] if len(results) > MANY_ARMS else left_out[:, None]:
        merit = choose(arms.only(~np.isin(np.arange(len(results)), together)), method).merit
        for left in together if merit.notna().any() else ():
            chosen = arms.offline[merit.idxmax(), arms.columns]
            others = (groups == groups[left]) & (results != results[left])
            right += list((np.sign((chosen[left] - chosen[others]) * (results[left] - results[others])) + 1) / 2)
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
