"""How variants covary online: as their offline metrics do, as their lists overlap, and as they spread over items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.metrics.registry import LIST_METRICS
from recsys_pipeline.verdict.tradeoffs import by_configuration, convergence, usual_metrics

# Popularity has a large share of its own, since a log's main doubt is whether it needs more debiasing or less.
SHARES = {"popularity": 0.3, "hit metrics": 0.17, "traits": 0.08, "radial": 0.11, "overlap": 0.17, "spread": 0.17}
LEAST_SPREAD = 0.05  # of a metric's mean. Among a few near-twins, a small difference must stay small.
FURTHEST = 4.0  # standard deviations
SHARED_BY = 0.1  # of the variants


def offline_likeness(offline: pd.DataFrame, names: Sequence[str], tops: Ints, converged_share: float) -> Floats:
    """`likeness`, from an `offline_table`."""
    table = by_configuration(usual_metrics(offline))[list(names)].dropna()
    metric, rows = table.index.get_level_values("metric"), table.to_numpy()
    is_trait = metric.isin(list(LIST_METRICS))
    usual = convergence(offline, converged_share).set_index("variant").converged[list(names)].to_numpy()
    return likeness(rows[~is_trait], rows[is_trait], rows[metric == "popularity"], tops, usual | ~usual.any())


def likeness(hit_metrics: Floats, traits: Floats, popularity: Floats, tops: Ints, usual: Mask) -> Floats:
    """Variants by variants, with about 1 on the diagonal.

    The first three are configurations by variants, and `tops` is [variant, sampled query, place]. The `usual`
    variants, which are those not far behind, set the scale.
    """
    by_hits, by_traits = _linear(_disagreements(hit_metrics, usual), usual), _linear(traits, usual)
    lengths = np.diagonal(by_hits + by_traits)
    radial = np.exp((2 * (by_hits + by_traits) - lengths - lengths[:, None]) / 2)
    parts = {"hit metrics": by_hits, "traits": by_traits, "radial": radial}
    parts |= {"popularity": _linear(popularity, usual), "overlap": overlaps(tops), "spread": _spreads(tops)}
    return sum((share * parts[name] for name, share in SHARES.items()), np.zeros(radial.shape))


def overlaps(tops: Ints) -> Floats:
    """The share of list places that two variants fill with the same items."""
    pairs = (np.arange(tops.shape[1])[:, None] * (int(tops.max(initial=0)) + 1) + tops)[tops >= 0]
    columns, distinct = pd.factorize(pairs)
    offsets = np.append(0, np.count_nonzero(tops >= 0, axis=(1, 2)).cumsum())
    return _cosines(csr_array((np.ones(len(pairs), np.float32), columns, offsets), (len(tops), len(distinct) + 1)))


def _spreads(tops: Ints) -> Floats:
    variant, items = np.nonzero(tops >= 0)[0], tops[tops >= 0]
    counts = csr_array((np.ones(len(items)), (variant, items)), shape=(len(tops), items.max(initial=0) + 1))
    return _cosines(counts.sqrt())


def _cosines(rows: csr_array) -> Floats:
    """The columns that many variants fill take nearly all of a sparse product's time, so they go to BLAS."""
    is_shared = np.bincount(rows.indices, minlength=rows.shape[1]) >= SHARED_BY * rows.shape[0]
    shared, rest = rows[:, is_shared].toarray(), rows[:, ~is_shared]
    products = (shared @ shared.T + (rest @ rest.T).toarray()).astype(float)
    lengths = np.sqrt(np.maximum(np.diagonal(products), 1e-12))
    return products / lengths / lengths[:, None]


def _disagreements(rows: Floats, usual: Mask) -> Floats:
    """Each metric without what all have in common, about a level of 1.

    That common part is in the forecast's mean already. Left in, it would say that a variant which is behind by every
    metric may well be ahead for that very reason.
    """
    shares = rows / np.maximum(rows[:, usual].mean(axis=1, keepdims=True), 1e-12)
    common = shares.mean(axis=0) - shares[:, usual].mean()
    slopes = shares[:, usual] @ common[usual] / max(common[usual] @ common[usual], 1e-12)
    return shares - np.outer(slopes, common)


def _linear(rows: Floats, usual: Mask) -> Floats:
    among = rows[:, usual]
    spread = np.maximum(among.std(axis=1), LEAST_SPREAD * np.abs(among).mean(axis=1) + 1e-12)
    scaled = np.clip((rows - among.mean(axis=1, keepdims=True)) / spread[:, None], -FURTHEST, FURTHEST)
    return scaled.T @ scaled / max(len(rows), 1)
