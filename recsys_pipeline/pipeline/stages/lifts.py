"""Lifts over the baseline, and what they decide before any online result."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.arrays import Ids
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.beyond import TopLists
from recsys_pipeline.metrics.registry import HIT_METRICS, LIST_METRICS
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.scorer import Scorer
from recsys_pipeline.pipeline.stage import Output, stage
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.metrics import named_variant, resolved_evaluation
from recsys_pipeline.pipeline.stages.recommenders import load_lists
from recsys_pipeline.pipeline.stages.segments import segment_evidence
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant, ids_by_name
from recsys_pipeline.verdict.bootstrap import Estimates
from recsys_pipeline.verdict.decision import DEFAULT_BASELINE, Decision, beats_random, decide
from recsys_pipeline.verdict.guardrails import beyond, list_metric_lifts
from recsys_pipeline.verdict.leaderboard import Evidence
from recsys_pipeline.verdict.lifts import compare_with, lift_table
from recsys_pipeline.verdict.segments import segment_lifts

BROKEN_DOWN = 10  # so many of the best variants get lifts by segment


@stage("study", "verdict")
def lifts(context: Context, key: str) -> Output[Decision]:
    """Each variant's lift over the baseline: by the objective, by segment, and on each guardrail."""
    facts, settings = context.read(leaderboard).facts, context.study.verdict
    scorer, objective, seed = Scorer(context, facts.kind), facts.objective, settings.seed
    validation, holdout = scorer.evidence("validation", objective), scorer.evidence("holdout", objective)
    assert validation
    variants = scorer.variants(scorer.folds("validation", objective.test or "logged"))
    baseline = _baseline(scorer, validation, variants)
    decided = partial(
        decide, above_random=_is_above_random(scorer, validation, objective), min_lift=settings.min_lift, seed=seed
    )
    values = validation.estimates(seed).combine(validation.groups.averaging)
    estimates = pa.table({"variant": validation.groups.names, "value": values.value, "draws": list(values.draws)})
    if not baseline:
        unused = [f"verdict.{name}" for name in ("guardrails", "segments") if getattr(settings, name)]
        warnings = [f"{name} has no effect without a baseline. Name one in verdict.baseline." for name in unused]
        return Output({"_estimates": estimates}, decided(validation, None, holdout), warnings=warnings)

    labels = {"metric": "uauc", "k": None} if facts.kind == "ranker" else {"metric": objective.metric, "k": objective.k}
    ranked = compare_with(baseline, validation, seed).assign(**labels)
    overall = pd.concat([ranked, *_further_metrics(scorer, validation, variants, baseline, objective)])
    blocked = {
        name
        for metric, limit in settings.guardrails.items()
        for name in overall.variant[(overall.metric == metric) & beyond(metric, limit, overall.lift)]
    }
    decision = decided(validation, baseline, holdout, blocked=blocked - {baseline})
    decision.is_named = settings.baseline is not None

    shown = list(dict.fromkeys([baseline, decision.challenger or baseline, *ranked.variant[:BROKEN_DOWN]]))
    parts = segment_evidence(
        scorer, validation.only(shown), [variants[row] for row in validation.rows_of(shown)], objective
    )
    by_segment = segment_lifts(parts, baseline, max(decision.others, 1), seed).assign(**labels)
    return Output({"lifts": lift_table(list(ranked.variant), overall, by_segment), "_estimates": estimates}, decision)


def load_estimates(context: Context) -> tuple[list[str], Estimates]:
    """The seed groups, with their values by the objective and its bootstrap."""
    stored = context.read(lifts)
    rows = stored.table("_estimates").to_pandas()
    return list(rows.variant), Estimates(rows.value.to_numpy(), np.stack(rows.draws), stored.facts.users)


def _is_above_random(scorer: Scorer, validation: Evidence, objective: Objective) -> bool:
    if objective.is_of_impressions:  # random lists are known by their hits alone
        objective = objective.on_full_test
        validation = scorer.evidence("validation", objective) or validation
    random = [scorer.random_values(fold, values, objective) for fold, values in validation.folds.items()]
    return beats_random(validation, random, scorer.context.study.verdict.seed)


def _baseline(scorer: Scorer, validation: Evidence, variants: Sequence[Variant]) -> str | None:
    """The name of its seed group."""
    name, ids = scorer.context.study.verdict.baseline, [variant.id for variant in variants]
    if name:
        wanted: str | None = named_variant(scorer.context, "verdict.baseline", name, scorer.kind)
        if wanted not in ids:
            raise UserError(
                f"{scorer.context.study_path}: the baseline {name} has no results on some validation fold. "
                "The table `trials` says why. Mend it, or name another in verdict.baseline."
            )
    elif not (wanted := ids_by_name(variants).get(DEFAULT_BASELINE)):
        return None
    groups = validation.groups
    return next(name for name, rows in zip(groups.names, groups.seeds, strict=True) if wanted in [ids[r] for r in rows])


def _further_metrics(
    scorer: Scorer, validation: Evidence, variants: Sequence[Variant], baseline: str, objective: Objective
) -> Iterator[pd.DataFrame]:
    """Each guardrail's metric, and revenue where there are prices: on the full test, at the objective's k."""
    context, test, k = scorer.context, objective.test or "logged", objective.k
    guarded = list(context.study.verdict.guardrails)
    if scorer.kind == "ranker":
        if guarded:
            raise UserError(
                f"{context.study_path}: verdict.guardrails judge lists, and rankers make none. Remove them."
            )
        return
    has_prices = all(scorer.test(fold, test)[0].targets.revenue is not None for fold in validation.folds)
    for metric in dict.fromkeys([*guarded, *(["revenue"] if has_prices else [])]):
        if metric in HIT_METRICS and metric != objective.metric:
            evidence = scorer.evidence("validation", Objective(metric=metric, k=k, test=objective.test))
            assert evidence
            yield compare_with(baseline, evidence, context.study.verdict.seed).assign(metric=metric, k=k)
    if not (of_lists := [metric for metric in guarded if metric in LIST_METRICS]):
        return
    by_fold = (_top_lists(scorer, fold, test, variants, k) for fold in validation.folds)
    rows = list_metric_lifts(of_lists, k, validation.groups, baseline, by_fold)
    if missing := [metric for metric in of_lists if metric not in set(rows.get("metric", []))]:
        raise UserError(
            f"{context.study_path}: verdict.guardrails names {missing[0]}, which has no value in this study. "
            "Remove it, or give what it needs, such as items.columns.categories for diversity."
        )
    yield rows.assign(k=k)


def _top_lists(
    scorer: Scorer, fold: str, test: str, variants: Sequence[Variant], k: int
) -> tuple[Ids, Callable[[int], TopLists]]:
    fold_test, hits = scorer.test(fold, test)
    read = partial(load_lists(scorer.context, fold_test.fold).read, test=test, item_ids=fold_test.targets.item_ids)
    named = resolved_evaluation(scorer.context).intersection
    reference = read(named) if named in hits else None

    def top_of(row: int) -> TopLists:
        variant = variants[row].id
        return TopLists(read(variant), hits[variant], fold_test.targets, fold_test.catalogue, [k], reference)

    return fold_test.user_ids, top_of
