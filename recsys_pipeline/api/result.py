"""What `evaluate` returns."""

import numpy as np
import pandas as pd

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.metrics.engine import per_query
from recsys_pipeline.metrics.registry import HIT_METRICS
from recsys_pipeline.metrics.scoring import Scores
from recsys_pipeline.metrics.views import Debiaser, View, full_view
from recsys_pipeline.study.evaluation import MAX_K


class Result:
    """`metrics` is the table; `known_queries`, `unknown_queries` and `warnings` say what it rests on."""

    def __init__(self, scores: Scores, debiaser: Debiaser, seed: int, max_k: int, warnings: list[str]) -> None:
        self._scores, self._debiaser, self._seed, self._max_k = scores, debiaser, seed, max_k
        self.metrics: pd.DataFrame = scores.metrics.to_pandas()
        self.known_queries = debiaser.targets.known
        self.unknown_queries = len(debiaser.targets.query_ids) - self.known_queries
        self.warnings = warnings

    def __repr__(self) -> str:
        counts = f"{self.known_queries:,} known and {self.unknown_queries:,} unknown queries"
        return f"<Result: {len(self._scores.hits):,} variants, {counts}>"

    def per_query(
        self, metric: str = "ndcg", k: int = 10, iqr_coef: float | None = None, sampled: bool = False
    ) -> pd.DataFrame:
        """variant, query_id, value and weight for each known query. Their weighted mean is the metric."""
        if metric not in HIT_METRICS:
            raise UserError(f"'{metric}' is no hit metric. {suggest(metric, HIT_METRICS)}")
        if not 1 <= k <= min(self._max_k, MAX_K):
            raise UserError(f"k must be from 1 to {self._max_k}, the greatest that `evaluate` was given.")
        targets, hits = self._debiaser.targets, self._scores.hits
        numerators, weights = per_query(targets, list(hits.values()), self._view(iqr_coef, sampled), metric, k)
        known = np.flatnonzero(weights)
        return pd.DataFrame(
            {
                "variant": np.repeat(list(hits), len(known)),
                "query_id": targets.query_ids.take(np.tile(known, len(hits))).to_pandas(),
                "value": (numerators[:, known] / weights[known]).ravel(),
                "weight": np.tile(weights[known], len(hits)),
            }
        )

    def debiased_test(self, iqr_coef: float = 1.5) -> pd.DataFrame:
        """Every target, with its `weight` in the `iqr` view and whether `iqr_sampled` has `kept` it."""
        targets = self._debiaser.targets
        return pd.DataFrame(
            {
                "query_id": targets.query_ids.take(targets.query).to_pandas(),
                "item_id": targets.item_ids.take(targets.item).to_pandas(),
                "weight": self._view(iqr_coef, False).keep,
                "kept": self._view(iqr_coef, True).keep > 0,
            }
        )

    def _view(self, iqr_coef: float | None, sampled: bool) -> View:
        if iqr_coef is None:
            return full_view(self._debiaser.targets)
        return next(self._debiaser.sampled([iqr_coef], self._seed)) if sampled else self._debiaser.exact(iqr_coef)
