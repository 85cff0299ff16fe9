"""What `evaluate` returns."""

import os
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.metrics.engine import per_query
from recsys_pipeline.metrics.metric import HitMetric
from recsys_pipeline.metrics.own.definitions import OwnMetrics, refuse_as_objective
from recsys_pipeline.metrics.scoring import Scores
from recsys_pipeline.metrics.views import Debiaser, View, full_view
from recsys_pipeline.pipeline.engine.choices import CHOICES
from recsys_pipeline.study.evaluation import DEFAULT_OBJECTIVE, MAX_K, USUAL_IQR_COEF, Objective
from recsys_pipeline.study.own_metrics import with_own
from recsys_pipeline.study.section import explain
from recsys_pipeline.study.verdict import Verdict

if TYPE_CHECKING:
    from recsys_pipeline.api.outside_verdict import OutsideVerdict

AGAINST_BASELINE = {"lift": "lift", "low": "lift_low", "high": "lift_high", "finding": "finding"}


class Result:
    """What `evaluate` found.

    Attributes:
        metrics: a pandas frame with a row for each variant, view, metric and k.
        known_queries: how many queries have a target. Hit metrics average over these.
        unknown_queries: how many have a list and no target.
        warnings: what may be wrong with the tables. Read them before you trust a figure.
    """

    def __init__(
        self, scores: Scores, debiaser: Debiaser, seed: int, max_k: int, warnings: list[str], own: OwnMetrics
    ) -> None:
        self._own = own
        self._scores, self._debiaser, self._seed, self._max_k = scores, debiaser, seed, max_k
        self.metrics: pd.DataFrame = scores.metrics.to_pandas()
        self.known_queries = debiaser.targets.known
        self.unknown_queries = len(debiaser.targets.query_ids) - self.known_queries
        self.warnings = warnings

    def __repr__(self) -> str:
        counts = f"{self.known_queries:,} known and {self.unknown_queries:,} unknown queries"
        return f"<Result: {len(self._scores.hits):,} variants, {counts}>"

    def _repr_html_(self) -> str:
        notes = "".join(f"<p>{escape(text)}</p>" for text in (repr(self)[1:-1], *self.warnings))
        full = self.metrics[(self.metrics.view == "full") & (self.metrics.k == self._default_objective().k)]
        return notes + full.pivot_table("value", "variant", ["metric", "k"], observed=True).to_html()

    def leaderboard(
        self,
        baseline: str | None = None,
        objective: Mapping[str, Any] | None = None,
        *,
        guardrails: Mapping[str, float] | None = None,
        min_lift: float | None = None,
    ) -> pd.DataFrame:
        """The variants in order, with 95% intervals and paired comparisons, by the same verdict as a study's.

        `distinguishable` says whether a variant is behind the leader by more than chance explains. With a baseline
        there are also `lift` (0.05 is 5% better), `lift_low`, `lift_high` and `finding` (ahead, behind or none).

        Args:
            baseline: the variant in production. Default: `popular`, if there is one.
            objective: `metric`, `k` and optionally `iqr_coef`, as in a study. Default: ndcg at 10, or else at the
                greatest k, debiased at 1.5 if that coefficient was computed. `frame.attrs["objective"]` names it.
            guardrails: for any metric, the worst relative change from the baseline that is accepted, as in a study.
            min_lift: the smallest relative gain worth having. Default: 0.05.
        """
        found = self._verdict(baseline, objective, {"guardrails": guardrails, "min_lift": min_lift})
        board = found.tables["leaderboard"].drop(columns=["seeds", "seed_spread", "seeds_agree", "holdout_value"])
        if (lifts := found.tables.get("lifts")) is not None:
            lifts = lifts[lifts.metric == found.facts.objective.metric]
            board = board.merge(lifts[["variant", "baseline", *AGAINST_BASELINE]].rename(columns=AGAINST_BASELINE))
        board.attrs["objective"] = found.facts.measure
        return board

    def verdict(
        self,
        baseline: str | None = None,
        objective: Mapping[str, Any] | None = None,
        *,
        guardrails: Mapping[str, float] | None = None,
        min_lift: float | None = None,
    ) -> list[str]:
        """The decision and how sure it is, in plain sentences. The arguments are those of `leaderboard`."""
        return list(
            self._verdict(baseline, objective, {"guardrails": guardrails, "min_lift": min_lift})
            .tables["verdict"]
            .sentence
        )

    def report(
        self,
        path: str | os.PathLike[str],
        baseline: str | None = None,
        objective: Mapping[str, Any] | None = None,
        *,
        guardrails: Mapping[str, float] | None = None,
        min_lift: float | None = None,
    ) -> Path:
        """Write one HTML page that opens offline, and give its path. The other arguments are those of `leaderboard`."""
        from recsys_pipeline.report.standalone import standalone_report

        if (file := Path(path)).suffix.lower() not in (".html", ".htm") or not file.parent.is_dir():
            raise UserError(f"{file}: name a .html file in a folder that exists.")
        found = self._verdict(baseline, objective, {"guardrails": guardrails, "min_lift": min_lift})
        tables = found.tables | {"metrics": self._scores.metrics}
        known = self._own.with_built_in
        page = standalone_report(file.stem, found.facts, found.decision, found.settings, tables, self.warnings, known)
        file.write_text(page, encoding="utf-8")
        return file

    def _verdict(
        self, baseline: str | None, stated: Mapping[str, Any] | None, limits: Mapping[str, Any]
    ) -> "OutsideVerdict":
        from recsys_pipeline.api.outside_verdict import outside_verdict  # SciPy's statistics take a second to load

        given = {key: value for key, value in {"baseline": baseline, **limits}.items() if value is not None}
        try:
            settings = Verdict.model_validate(given, context={"choices": with_own(CHOICES, self._own.names)})
        except ValidationError as error:
            raise UserError(explain(error)) from None
        return outside_verdict(self._scores, self._debiaser, self._objective(stated), settings, self._own)

    def _default_objective(self) -> Objective:
        k = DEFAULT_OBJECTIVE.k if DEFAULT_OBJECTIVE.k in set(self.metrics.k) else self._max_k
        is_debiased = USUAL_IQR_COEF in set(self.metrics.iqr_coef[self.metrics.view == "iqr"])
        return Objective(k=k, iqr_coef=USUAL_IQR_COEF if is_debiased else None, test="logged")

    def _objective(self, stated: Mapping[str, Any] | None) -> Objective:
        if stated is None:
            return self._default_objective()
        try:
            objective = Objective.model_validate({"k": self._default_objective().k, **stated, "test": "logged"})
        except ValidationError as error:
            raise UserError(f"objective: {explain(error)}") from None
        for own in self._own.described:
            if own.name == objective.metric:
                refuse_as_objective(own)
        self._hit_metric(objective.metric)
        rows = self.metrics
        has_coef = rows.iqr_coef.isna() if objective.iqr_coef is None else rows.iqr_coef == objective.iqr_coef
        if (
            objective.is_of_impressions
            or not (has_coef & (rows.k == objective.k) & (rows.metric == objective.metric)).any()
        ):
            raise UserError(f"`metrics` has no {objective}. Give `evaluate` that k and that coefficient.")
        return objective

    def per_query(
        self, metric: str = "ndcg", k: int = 10, iqr_coef: float | None = None, sampled: bool = False
    ) -> pd.DataFrame:
        """variant, query_id, value and weight for each known query. Their weighted mean is the metric."""
        definition = self._hit_metric(metric)
        if not 1 <= k <= min(self._max_k, MAX_K):
            raise UserError(f"k must be from 1 to {self._max_k}, the greatest that `evaluate` was given.")
        targets, hits = self._debiaser.targets, self._scores.hits
        numerators, weights = per_query(targets, list(hits.values()), self._view(iqr_coef, sampled), definition, k)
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

    def _hit_metric(self, name: str) -> HitMetric:
        names = [known for known, metric in self._own.with_built_in.items() if isinstance(metric, HitMetric)]
        if name not in names:
            raise UserError(f"'{name}' is no hit metric. {suggest(name, names)}")
        return self._own.hit_metric(name)

    def _view(self, iqr_coef: float | None, sampled: bool) -> View:
        if iqr_coef is None:
            return full_view(self._debiaser.targets)
        return next(self._debiaser.sampled([iqr_coef], self._seed)) if sampled else self._debiaser.exact(iqr_coef)
