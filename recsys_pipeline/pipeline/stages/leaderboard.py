"""The variants in order, and what their objective rewards."""

import pandas as pd

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.markdown import bar_chart
from recsys_pipeline.pipeline.scorer import KINDS, Scorer
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.alignment import chosen_objective
from recsys_pipeline.pipeline.stages.metrics import offline_values
from recsys_pipeline.pipeline.stages.seal import holdout_of, seal
from recsys_pipeline.study.evaluation import DEFAULT_OBJECTIVE, Objective
from recsys_pipeline.verdict.leaderboard import Leaderboard, LeaderboardFacts, rank_variants
from recsys_pipeline.verdict.tradeoffs import (
    bias_curves,
    convergence,
    pareto,
    sampling_sensitivity,
    usual_metrics,
    winners,
)

FEWEST_FOR_CORRELATION = 3
CHARTED = 10


@stage("study", "verdict")
def leaderboard(context: Context, key: str) -> Output[LeaderboardFacts]:
    """Variants ranked by the objective on the validation folds, with intervals. The holdout only confirms."""
    objective = chosen_objective(context)
    ranked = {kind: found for kind in KINDS if (found := _rank(Scorer(context, kind), objective))}
    if not ranked:
        reasons = " ".join(context.warnings()[:3]) or "Materialize a fold's metrics first."
        raise UserError(f"no variant has results on all validation folds. {reasons}")
    main = next(iter(ranked.values()))
    by_fold = pd.concat([found.by_fold for found in ranked.values()])
    output = Output({"leaderboard": main.board, "leaderboard_folds": by_fold}, main.facts)
    if "ranker" in ranked:
        output.tables["ranker_leaderboard"] = ranked["ranker"].board
    output.notes[main.facts.measure] = bar_chart(main.board.head(CHARTED).set_index("variant").value.to_dict())
    return output


def _rank(scorer: Scorer, objective: Objective) -> Leaderboard | None:
    context, undebiased = scorer.context, objective.on_full_test
    if not (validation := scorer.evidence("validation", objective)):
        return None
    full, holdout = scorer.evidence("validation", undebiased), scorer.evidence("holdout", objective)
    ranked = rank_variants(scorer.kind, objective, validation, full or validation, holdout, context.study.verdict.seed)
    planned = [window.fold for window in context.windows() if window.role == "validation"]
    ranked.facts.missing_folds = [fold for fold in planned if not context.find(scorer.scoring, fold)]
    if (window := holdout_of(context)) and ranked.facts.holdout == "none":
        is_sealed = context.study.split.sealed and not context.find(seal, window.fold)
        ranked.facts.holdout = "sealed" if is_sealed else "missing"
    return ranked


@stage("study", "verdict")
def tradeoffs(context: Context, key: str) -> Output[NoFacts]:
    """What the objective rewards: convergence, bias curves, the Pareto front, and the luck of sampled debiasing."""
    facts, settings = context.read(leaderboard).facts, context.study.verdict
    if facts.kind != "recommender":
        return Output()
    objective, scorer, test = facts.objective, Scorer(context, "recommender"), facts.objective.test or "logged"
    offline = offline_values(context, test)
    converged = convergence(offline, settings.converged_share)
    kept = offline[offline.variant.isin(converged.variant[converged.converged])]
    debiased = objective
    if objective.iqr_coef is None:
        debiased = objective.on_full_test.model_copy(update={"iqr_coef": DEFAULT_OBJECTIVE.iqr_coef})
    tests = [scorer.test(fold, test) for fold in scorer.folds("validation", test)]
    hits = [(fold_test.debiaser, by_variant) for fold_test, by_variant in tests]
    output = Output[NoFacts](
        {
            "convergence": converged,
            "pareto": pareto(kept, settings.pareto, objective),
            "winners": winners(offline, objective),
            "sampling": sampling_sensitivity(hits, list(converged.variant), debiased, settings.sampling_seeds),
        }
    )
    if converged.converged.sum() >= FEWEST_FOR_CORRELATION:
        output.tables["bias_curves"] = bias_curves(usual_metrics(kept, [objective.metric]))
    return output
