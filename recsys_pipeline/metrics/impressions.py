"""Metrics for models that score impressions."""

import numpy as np

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.metrics.engine import PerQuery

SMALLEST_CHANCE = 1e-7


def auc_by_user(user: Ints, label: Mask, score: Floats, n_users: int) -> PerQuery:
    """Each user's AUC with ties as half, and a weight of 1 for those who have both classes."""
    order = np.argsort(score)
    order = order[np.argsort(user[order], kind="stable")]
    user, label, score = user[order], label[order], score[order]
    rows, positives = np.bincount(user, minlength=n_users), np.bincount(user, label, n_users)
    ties = np.flatnonzero((np.diff(user, prepend=-1) != 0) | (np.diff(score, prepend=np.nan) != 0))
    sizes = np.diff(ties, append=len(user))
    rank = np.repeat(ties + (sizes + 1) / 2, sizes) - (np.cumsum(rows) - rows)[user]
    won = np.bincount(user, rank * label, n_users) - positives * (positives + 1) / 2
    pairs = positives * (rows - positives)
    return PerQuery((won / np.maximum(pairs, 1))[None], (pairs > 0).astype(float))


def log_loss(label: Mask, chance: Floats | float) -> float:
    clipped = np.clip(np.asarray(chance, float), SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)
    return float(-np.log(np.where(label, clipped, 1 - clipped)).mean())


def impression_metrics(user: Ints, label: Mask, chance: Floats) -> list[tuple[str, float, int]]:
    """(metric, value, the users or impressions behind it), for each that can be computed."""
    by_user = auc_by_user(user, label, chance, int(user.max()) + 1)
    overall = auc_by_user(np.zeros_like(user), label, chance, 1)
    users = int(by_user.weights.sum())
    return [
        *([("uauc", by_user.numerators.sum() / users, users)] if users else []),
        *([("auc", overall.numerators.sum(), len(label))] if overall.weights.any() else []),
        ("log_loss", log_loss(label, chance), len(label)),
        ("constant_log_loss", log_loss(label, label.mean()), len(label)),
    ]
