"""Lifts over the baseline: value / baseline's value - 1, with intervals from the paired bootstrap."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from recsys_pipeline.arrays import Floats
from recsys_pipeline.significance import ALPHA, holm
from recsys_pipeline.verdict.bootstrap import ROUNDING, Estimates, seeds_agree
from recsys_pipeline.verdict.leaderboard import Evidence

LIFT_COLUMNS = [
    *("variant", "baseline", "segment", "level", "metric", "k", "value", "baseline_value", "lift", "low", "high"),
    *("queries", "p_value", "finding"),
]
SPARED = ALPHA / 10  # the part of the error rate that bounds a corrected interval's length
# In standard errors. Counts of hits often tie, and a lead of exactly 0 would shrink the interval to a point far below.
LEAST_LEAD = 0.1


def relative(values: Estimates, baseline: Estimates) -> Estimates:
    """NaN where the baseline has no positive value to divide by."""

    def ratio(above: Floats, below: Floats) -> Floats:
        return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > ROUNDING) - 1

    return Estimates(ratio(values.value, baseline.value), ratio(values.draws, baseline.draws), values.users)


def compare_with(baseline: str, evidence: Evidence, seed: int = 0) -> pd.DataFrame:
    """Each seed group against the baseline, best first.

    `finding` is ahead or behind where Holm's correction over all the other variants leaves a difference.
    `detectable` is the smallest lift that would be found so with 80% power.
    """
    groups, by_variant = evidence.groups, evidence.estimates(seed)
    values, at = by_variant.combine(groups.averaging), groups.names.index(baseline)
    gaps, lifts = values - values[[at]], relative(values, values[[at]])
    others, base = np.arange(len(groups.names)) != at, values.value[at]
    p_value = np.ones(len(others))
    p_value[others] = holm(gaps.p_value[others])
    agree = np.array([seeds_agree(by_variant.value[rows], by_variant.value[groups.seeds[at]]) for rows in groups.seeds])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a baseline of 0 leaves only NaN
        low, high = lifts.low, lifts.high
    # Where some resamples give the baseline nothing, a lift has no upper bound.
    high = np.where(others & (np.isnan(lifts.draws).mean(axis=1) > ALPHA / 2), np.nan, high)
    rows = pd.DataFrame(
        {
            "variant": groups.names,
            "baseline": baseline,
            "value": values.value,
            "baseline_value": base,
            "lift": lifts.value,
            "low": low,
            "high": high,
            "queries": evidence.known_queries,
            "raw_p_value": gaps.p_value,
            "p_value": p_value,
            "finding": findings(gaps.value, (p_value <= ALPHA) & agree),
            "detectable": gaps.detectable(int(others.sum())) / base if base > ROUNDING else np.nan,
        }
    )
    return rows.iloc[np.lexsort((np.array(groups.names), -values.value.round(12)))].reset_index(drop=True)


def findings(gaps: Floats, is_clear: Floats) -> pd.api.extensions.ExtensionArray:
    return pd.array(np.where(is_clear, np.where(gaps > 0, "ahead", "behind"), "none"), "string")


def corrected_lift(winner: Estimates, rivals: Estimates, baseline: Estimates) -> tuple[float, float, float] | None:
    """The lift, low and high of a variant that was picked because it beat these rivals on the same data.

    This is the hybrid method of Andrews, Kitagawa and McCloskey (Inference on Winners, 2024). Given that it won, the
    winner's log ratio is a truncated normal. The lift is median-unbiased, and with a clear lead it is the plain one.
    None where the plain lift must do: there is no rival, no spread, or a value that can be 0.
    """
    if not len(rivals.value) or not (np.min(winner.draws) > 0 and np.min(baseline.draws) > 0):
        return None
    observed, draws = np.log(winner.value / baseline.value)[0], np.log(winner.draws / baseline.draws)[0]
    if (error := draws.std()) < ROUNDING:
        return None
    leads = winner - rivals
    # How far each lead moves when the log ratio moves by one standard error, and so where it would be lost.
    slopes = (leads.draws - leads.draws.mean(axis=1, keepdims=True)) @ (draws - draws.mean()) / len(draws) / error
    rising, falling = slopes > ROUNDING, slopes < -ROUNDING
    floor = np.max(-leads.value[rising] / slopes[rising], initial=-np.inf)
    ceiling = np.min(-leads.value[falling] / slopes[falling], initial=np.inf)
    gaps = np.vstack([winner.draws, rivals.draws]) - baseline.draws
    scaled = (gaps - gaps.mean(axis=1, keepdims=True)) / np.maximum(gaps.std(axis=1, keepdims=True), ROUNDING)
    reach = np.quantile(np.abs(scaled).max(axis=0), 1 - SPARED)

    def share_above(shift: float) -> float:
        """The chance of a result above the observed one, if the truth lay `shift` standard errors from it."""
        start, end = max(min(floor, -LEAST_LEAD) - shift, -reach), min(max(ceiling, LEAST_LEAD) - shift, reach)
        tails = np.exp(log_ndtr(-np.array([start, -shift, end])))
        return (tails[1] - tails[2]) / (tails[0] - tails[2])

    from scipy.optimize import brentq  # slow to load

    tail = (ALPHA - SPARED) / 2 / (1 - SPARED)
    shifts = [brentq(lambda x, share=share: share_above(x) - share, -reach, reach) for share in (0.5, tail, 1 - tail)]
    lift, low, high = np.expm1(observed + error * np.array(shifts)).tolist()
    return lift, low, high


def lift_table(order: Sequence[str], overall: pd.DataFrame, by_segment: pd.DataFrame | None = None) -> pd.DataFrame:
    """The table `lifts`, with the variants in this order."""
    parts = [overall.assign(segment="all", level="all")]
    if by_segment is not None and len(by_segment):
        parts.append(by_segment)
    rows = pd.concat(parts, ignore_index=True)[LIFT_COLUMNS].astype({"k": "Int32"})
    places = {name: place for place, name in enumerate(order)}
    return rows.sort_values("variant", key=lambda names: names.map(places), kind="stable", ignore_index=True)
