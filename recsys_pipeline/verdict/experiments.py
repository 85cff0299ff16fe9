"""A/B tests: how many visitors one needs, and who won it."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from recsys_pipeline.arrays import Floats
from recsys_pipeline.verdict.bootstrap import ALPHA, POWER, holm
from recsys_pipeline.verdict.lifts import findings

POOLED = "(all experiments)"
READOUT_COLUMNS = ["experiment", "variant", "control", "value", "control_value", "lift", "low", "high", "p_value"]


def visitors_needed(rate: float, lift: float, arms: int = 2) -> int:
    """For each arm, to find that relative lift on that conversion rate with 80% power, among so many arms.

    >>> visitors_needed(0.02, 0.05)
    315206
    """
    lifted = min(rate * (1 + lift), 1.0)
    middle, threshold = (rate + lifted) / 2, ndtri(1 - ALPHA / 2 / max(arms - 1, 1))
    under_null, under_lift = 2 * middle * (1 - middle), rate * (1 - rate) + lifted * (1 - lifted)
    return int(np.ceil(((threshold * under_null**0.5 + ndtri(POWER) * under_lift**0.5) / (lifted - rate)) ** 2))


def conversion_rate(online: pd.DataFrame | None, baseline: str | None) -> float | None:
    """The baseline's in the online results, or else that of all arms."""
    if online is None or "conversions" not in online:
        return None
    arms = online[online.variant == baseline] if baseline in set(online.variant) else online
    rate = arms.conversions.sum() / max(arms.users.sum(), 1)
    return float(rate) if 0 < rate < 1 else None


def readouts(online: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    """Each arm against its experiment's control, best first. Without counts there is no interval and no finding.

    The control is the baseline. An experiment without it compares its best arm with each other, so there Holm's
    correction allows for every pair that could have been picked.
    """
    frames = []
    for experiment, arms in online.groupby("experiment", sort=False):
        if len(arms) < 2:
            continue
        arms = arms.sort_values(["value", "variant"], ascending=[False, True])
        has_baseline = baseline in set(arms.variant)
        others = arms[arms.variant != baseline] if has_baseline else arms.iloc[1:]
        fixed = arms[arms.variant == baseline] if has_baseline else arms.iloc[:1]
        fixed = fixed.iloc[np.zeros(len(others), int)]
        rows = _compared(others, fixed) if has_baseline else _compared(fixed, others)
        pairs_for_each = 1 if has_baseline else len(arms) / 2
        frames.append(_with_findings(rows.assign(experiment=experiment), pairs_for_each))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=[*READOUT_COLUMNS, "finding"])


def against_baseline(readout: pd.DataFrame, baseline: str | None) -> pd.DataFrame:
    """Each arm that has met the baseline with counts, over all experiments, with Holm's correction over those arms."""
    met = readout[(readout.control == baseline) & readout.low.notna()]
    if not len(met):
        return met
    precision = 1 / met.error**2
    sums = pd.DataFrame({"weighted": met.log_ratio * precision, "precision": precision}).groupby(met.variant).sum()
    rows = pd.DataFrame({"log_ratio": sums.weighted / sums.precision, "error": sums.precision**-0.5}).reset_index()
    rows = rows.assign(experiment=POOLED, control=baseline, lift=np.expm1(rows.log_ratio))
    return _with_findings(rows).sort_values("lift", ascending=False, ignore_index=True)


def _compared(arms: pd.DataFrame, controls: pd.DataFrame) -> pd.DataFrame:
    value, control = arms.value.to_numpy(), controls.value.to_numpy()
    rows = pd.DataFrame({"variant": arms.variant.to_numpy(), "control": controls.variant.to_numpy()})
    lift = np.divide(value - control, np.abs(control), out=np.full(len(value), np.nan), where=control != 0)
    rows = rows.assign(value=value, control_value=control, lift=lift, log_ratio=np.nan, error=np.nan)
    if "conversions" not in arms:
        return rows
    (rate, variance), (control_rate, control_variance) = _log_rate(arms), _log_rate(controls)
    return rows.assign(log_ratio=rate - control_rate, error=np.sqrt(variance + control_variance))


def _log_rate(arms: pd.DataFrame) -> tuple[Floats, Floats]:
    """With its variance. Half a conversion stands in for none, and likewise for all."""
    users = arms.users.to_numpy()
    conversions = np.clip(arms.conversions.to_numpy(), 0.5, users - 0.5)
    return np.log(conversions / users), 1 / conversions - 1 / users


def _with_findings(rows: pd.DataFrame, pairs_for_each: float = 1) -> pd.DataFrame:
    margin = ndtri(1 - ALPHA / 2) * rows.error
    p_value = np.minimum(1.0, holm(2 * ndtr(-np.abs(rows.log_ratio / rows.error))) * pairs_for_each)
    interval = {"low": np.expm1(rows.log_ratio - margin), "high": np.expm1(rows.log_ratio + margin)}
    return rows.assign(**interval, p_value=p_value, finding=findings(rows.log_ratio, p_value <= ALPHA))
