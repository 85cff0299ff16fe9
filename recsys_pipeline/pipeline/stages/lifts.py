"""Lifts over the baseline, and what they decide before any online result."""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.experiments import latest_control
from recsys_pipeline.pipeline.results.leaderboard import leaderboard, lifts
from recsys_pipeline.pipeline.results.own_metrics import described_metrics
from recsys_pipeline.pipeline.results.scorer import Scorer
from recsys_pipeline.pipeline.results.scorers import leading_scorer
from recsys_pipeline.pipeline.results.segments import segment_evidence
from recsys_pipeline.pipeline.results.variants import named_variant
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.simple_rules import is_simple_rule, untried_rules
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.conclusion import weigh
from recsys_pipeline.verdict.decision import Decision, beats_random
from recsys_pipeline.verdict.leaderboard import Evidence
from recsys_pipeline.verdict.lifts import lift_table
from recsys_pipeline.verdict.segments import segment_lifts

BROKEN_DOWN = 10  # so many of the best variants get lifts by segment


@stage(lifts, "verdict", inputs=[leaderboard])
def build_lifts(context: Context, key: str) -> Output[Decision]:
    """Each variant's lift over the baseline: by the objective, by segment, and on each guardrail."""
    facts, settings = context.read(leaderboard).facts, context.study.verdict
    scorer, objective, seed = leading_scorer(context), facts.objective, settings.seed
    validation, holdout = scorer.evidence("validation", objective), scorer.evidence("holdout", objective)
    assert validation
    variants = scorer.variants(scorer.folds("validation", objective.test or "logged"))
    baseline = _baseline(scorer, validation, variants)
    measure, above_random = scorer.measure(objective), _is_above_random(scorer, validation, objective)
    further = partial(scorer.further_lifts, validation, objective=objective)
    known = described_metrics(context).with_built_in
    decision, overall = weigh(measure, validation, holdout, baseline, settings, above_random, further, known)
    decision.is_named = decision.is_named or (baseline is not None and baseline == latest_control(context))
    if baseline and not decision.is_named:
        decision.untried_rules = untried_rules(variants, context.study)
    values = validation.estimates(seed).combine(validation.groups.averaging)
    estimates = pa.table({"variant": validation.groups.names, "value": values.value, "draws": list(values.draws)})
    if not baseline or overall is None:
        unused = [f"verdict.{name}" for name in ("guardrails", "segments") if getattr(settings, name)]
        warnings = [f"{name} has no effect without a baseline. Name one in verdict.baseline." for name in unused]
        return Output({"_estimates": estimates}, decision, warnings=warnings)

    order = list(overall.variant.unique())
    shown = list(dict.fromkeys([baseline, decision.challenger or baseline, *order[:BROKEN_DOWN]]))
    parts = segment_evidence(
        scorer, validation.only(shown), [variants[row] for row in validation.rows_of(shown)], objective
    )
    by_segment = segment_lifts(parts, baseline, max(decision.others, 1), seed).assign(
        metric=measure.metric, k=measure.k
    )
    return Output({"lifts": lift_table(order, overall, by_segment), "_estimates": estimates}, decision)


def _is_above_random(scorer: Scorer, validation: Evidence, objective: Objective) -> bool:
    if objective.is_of_impressions:  # random lists are known by their hits alone
        objective = objective.on_full_test
        validation = scorer.evidence("validation", objective) or validation
    random = [scorer.random_values(fold, values, objective) for fold, values in validation.folds.items()]
    return beats_random(validation, random, scorer.context.study.verdict.seed)


def _baseline(scorer: Scorer, validation: Evidence, variants: Sequence[Variant]) -> str | None:
    """The name of its seed group. By default the latest experiment's control or the best simple rule."""
    name, ids = scorer.context.study.verdict.baseline, [variant.id for variant in variants]
    if not name and (control := latest_control(scorer.context)) in ids:
        name = control
    if not name:
        rules = validation.means().filter([variant.id for variant in variants if is_simple_rule(variant)])
        return rules.round(12).idxmax() if len(rules) else None
    wanted = named_variant(scorer.context, "verdict.baseline", name, scorer.kind)
    if reason := scorer.set_aside().get(wanted):
        raise UserError(f"{scorer.context.study_path}: verdict.baseline: {reason}")
    if wanted not in ids:
        raise UserError(
            f"{scorer.context.study_path}: the baseline {name} has no results on some validation fold. "
            "The table `trials` says why. Mend it, or name another in verdict.baseline."
        )
    groups = validation.groups
    return next(name for name, rows in zip(groups.names, groups.seeds, strict=True) if wanted in [ids[r] for r in rows])
