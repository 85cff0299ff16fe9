"""The verdict on lists that `evaluate` has scored."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.metrics.chance import random_hits
from recsys_pipeline.metrics.engine import per_query
from recsys_pipeline.metrics.metric import ListMetric
from recsys_pipeline.metrics.own.definitions import OwnMetrics
from recsys_pipeline.metrics.scoring import Scores
from recsys_pipeline.metrics.targets import Hits
from recsys_pipeline.metrics.views import Debiaser, full_view
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.conclusion import conclude, weigh
from recsys_pipeline.verdict.decision import DEFAULT_BASELINE, Decision, beats_random
from recsys_pipeline.verdict.guardrails import hit_metric_lifts
from recsys_pipeline.verdict.leaderboard import Evidence, LeaderboardFacts, Measure, SeedGroups, rank_variants
from recsys_pipeline.verdict.lifts import lift_table
from recsys_pipeline.verdict.query_values import QueryValues


class OutsideVerdict(NamedTuple):
    facts: LeaderboardFacts
    decision: Decision
    settings: Verdict
    tables: dict[str, pd.DataFrame]  # leaderboard, leaderboard_folds, verdict and, with a baseline, lifts


def outside_verdict(
    scores: Scores, debiaser: Debiaser, objective: Objective, settings: Verdict, own: OwnMetrics
) -> OutsideVerdict:
    targets, names, hits = debiaser.targets, list(scores.hits), list(scores.hits.values())
    baseline = settings.baseline or (DEFAULT_BASELINE if DEFAULT_BASELINE in names else None)
    if baseline and baseline not in names:
        raise UserError(f"the baseline '{baseline}' is none of the variants. {suggest(baseline, names)}")
    if settings.guardrails and not baseline:
        raise UserError("guardrails are changes from a baseline. Name one.")
    known = own.with_built_in

    def values(of: list[Hits], by: Objective) -> QueryValues:
        view = full_view(targets) if by.iqr_coef is None else debiaser.exact(by.iqr_coef)
        return QueryValues(targets.query_ids, *per_query(targets, of, view, own.hit_metric(by.metric), by.k))

    def evidence_by(by: Objective) -> Evidence:
        return Evidence(SeedGroups(names, [[row] for row in range(len(names))]), {"all": values(hits, by)})

    def further_lifts(baseline: str) -> Iterator[pd.DataFrame]:
        yield from hit_metric_lifts(settings, False, objective, baseline, evidence_by, known)
        for metric in settings.guardrails:
            if isinstance(own.require(metric), ListMetric):
                yield _list_metric_lift(scores.metrics.to_pandas(), metric, objective.k, baseline)

    evidence, measure = evidence_by(objective), Measure.of_lists(objective)
    draws = values(random_hits(targets, np.full(len(targets.query_ids), len(targets.item_ids)), objective.k), objective)
    above_random = beats_random(evidence, [draws._replace(numerators=draws.numerators.mean(axis=0, keepdims=True))])
    ranked = rank_variants("recommender", measure, evidence, evidence_by(objective.on_full_test), None, settings.seed)
    decision, overall = weigh(measure, evidence, None, baseline, settings, above_random, further_lifts, known)
    tables = {"leaderboard": ranked.board, "leaderboard_folds": ranked.by_fold}
    if overall is not None:
        tables["lifts"] = lift_table(list(overall.variant.unique()), overall)
    found = conclude(decision, ranked.board, ranked.facts, tables.get("lifts"), settings, metrics=known)
    return OutsideVerdict(ranked.facts, found.decision, settings, tables | found.tables)


def _list_metric_lift(metrics: pd.DataFrame, metric: str, k: int, baseline: str) -> pd.DataFrame:
    """It has no interval, since the lists are not kept."""
    rows = metrics[(metrics.metric == metric) & (metrics.k == k) & (metrics.view == "full")]
    if baseline not in set(rows.variant):
        raise UserError(f"guardrails names {metric}, which has no value here. Give `evaluate` what it needs.")
    level = rows.value[rows.variant == baseline].iloc[0]
    lifts = {"baseline": baseline, "baseline_value": level, "lift": rows.value / (level or np.nan) - 1}
    return rows[["variant", "metric", "k", "value", "queries"]].assign(**lifts)
