"""Views that count targets by how much the old recommender showed their items."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.metrics.engine import METRICS_SCHEMA, PerQuery
from recsys_pipeline.metrics.targets import Hits, Targets
from recsys_pipeline.metrics.views import View
from recsys_pipeline.sql import arrow, literal, reader

GROUPS = 5
PAIRINGS = 20


def popularity_groups(exposure: Ints) -> Ints:
    """Each item's group, from 1 (least shown) to 5, and 1 in a last place for any item outside the catalogue."""
    groups = np.ones(len(exposure) + 1, np.int32)
    groups[np.argsort(exposure, kind="stable")] += np.arange(len(exposure), dtype=np.int32) * GROUPS // len(exposure)
    return groups


def group_views(targets: Targets, groups: Ints) -> Iterator[View]:
    group_of = groups[np.minimum(targets.item, len(groups) - 1)]
    return (View("popularity_group", (group_of == group).astype(float), level=group) for group in range(1, GROUPS + 1))


def slot_shares(lists: Ints, groups: Ints, k: int) -> Floats:
    """Each group's share of the top k places that are filled."""
    top = lists[:, :k]
    counts = np.bincount(groups[np.minimum(top[top >= 0], len(groups) - 1)], minlength=GROUPS + 1)[1:]
    return counts / max(counts.sum(), 1)


def reweighted(metrics: pa.Table, test: str, like: str) -> pa.Table:
    """One test's results by group, mixed in the shares that the groups have in another."""
    with reader() as db:
        db.register("metrics", metrics)
        rows = f"""
            WITH groups AS (FROM metrics WHERE view = 'popularity_group' AND metric != 'slot_share'),
            shares AS (SELECT DISTINCT level, test_share AS share FROM groups WHERE test = {literal(like)})
            SELECT fold, variant, test, 'reweighted' AS view, NULL::DOUBLE AS iqr_coef, metric, k,
                sum(value * share ORDER BY level) / sum(share ORDER BY level) AS value, max(queries) AS queries,
                sum(test_share ORDER BY level) AS test_share, sum(weight ORDER BY level) AS weight, NULL::DOUBLE
            FROM groups JOIN shares USING (level) WHERE test = {literal(test)} GROUP BY ALL ORDER BY ALL"""
        return arrow(db, rows).rename_columns(METRICS_SCHEMA.names).cast(METRICS_SCHEMA)


def borrowed_weights(targets: Targets, shown: csr_array, seed: int) -> Iterator[Floats]:
    """For each pairing, 1 for a target that was shown to its query's partner. `shown` is partners by items."""
    for pairing in range(PAIRINGS):
        partner = np.random.default_rng([seed, pairing]).integers(0, shown.shape[0], len(targets.query_ids))
        yield (shown[partner[targets.query], targets.item] > 0).astype(float)


def weighted_recall(targets: Targets, hits: Sequence[Hits], weightings: Sequence[Floats], k: int) -> PerQuery:
    """Recall with a weight for each target, averaged over the weightings."""
    n_queries = len(targets.query_ids)
    credit, counted = np.zeros(len(targets)), np.zeros(n_queries)
    for weights in weightings:
        totals = np.bincount(targets.query, weights, n_queries)
        credit += weights / np.where(totals > 0, totals, 1)[targets.query] / len(weightings)
        counted += (totals > 0) / len(weightings)
    numerators = [np.bincount(found.query, credit[found.target] * (found.rank <= k), n_queries) for found in hits]
    return PerQuery(np.reshape(numerators, (len(hits), n_queries)), counted)
