"""The variants in order, and what their objective rewards."""

from functools import partial

import pandas as pd
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.markdown import bar_chart
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.alignment import alignment, chosen_objective
from recsys_pipeline.pipeline.results.folds import holdout_of
from recsys_pipeline.pipeline.results.impressions import impression_metrics
from recsys_pipeline.pipeline.results.leaderboard import leaderboard, tradeoffs
from recsys_pipeline.pipeline.results.metrics import metrics, offline_values, ranker_metrics, set_aside
from recsys_pipeline.pipeline.results.own_metrics import described_metrics
from recsys_pipeline.pipeline.results.scorer import Scorer
from recsys_pipeline.pipeline.results.scorers import SCORERS, ListScorer
from recsys_pipeline.pipeline.results.seal import seal
from recsys_pipeline.study.evaluation import Objective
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
UNCOMPARED = ["variant", "value", "low", "high", "seeds", "known_queries", "unknown_queries", "full_value"]


@stage(leaderboard, "verdict", inputs=[metrics, impression_metrics, ranker_metrics, alignment])
def build_leaderboard(context: Context, key: str) -> Output[LeaderboardFacts]:
    """Variants ranked by the objective on the validation folds, with intervals. The holdout only confirms."""
    objective = chosen_objective(context)
    ranked = {kind: found for kind, scorer in SCORERS.items() if (found := _rank(scorer(context), objective))}
    if not ranked and (reasons_aside := set_aside(context)):
        raise UserError(f"{context.study_path}: no variant can be compared. {next(iter(reasons_aside.values()))}")
    if not ranked:
        reasons = " ".join(context.warnings()[:3]) or "Materialize a fold's metrics first."
        raise UserError(f"no variant has results on all validation folds. {reasons}")
    main = next(iter(ranked.values()))
    board = _with_those_set_aside(main.board, ListScorer(context), objective)
    by_fold = pd.concat([found.by_fold for found in ranked.values()])
    output = Output({"leaderboard": board, "leaderboard_folds": by_fold}, main.facts)
    if "ranker" in ranked:
        output.tables["ranker_leaderboard"] = ranked["ranker"].board
    output.notes[main.facts.measure] = bar_chart(main.board.head(CHARTED).set_index("variant").value.to_dict())
    return output


def _with_those_set_aside(board: pd.DataFrame, scorer: Scorer, objective: Objective) -> pa.Table:
    """They come last, with their values and the reason, and without a rank or a comparison."""
    tables = [pa.Table.from_pandas(board, preserve_index=False)]
    tables[0] = tables[0].append_column("set_aside", pa.nulls(len(board), pa.string()))
    if (reasons := scorer.set_aside()) and (aside := _rank(scorer, objective, aside=True)):
        rows = aside.board[[*UNCOMPARED, "holdout_value"]].assign(set_aside=aside.board.variant.map(reasons))
        tables.append(pa.Table.from_pandas(rows, preserve_index=False))
    return pa.concat_tables(tables, promote_options="permissive")


def _rank(scorer: Scorer, objective: Objective, aside: bool = False) -> Leaderboard | None:
    context, evidence = scorer.context, partial(scorer.evidence, aside=aside)
    if not (validation := evidence("validation", objective)):
        return None
    full, holdout = evidence("validation", objective.on_full_test), evidence("holdout", objective)
    measure, seed = scorer.measure(objective), context.study.verdict.seed
    ranked = rank_variants(scorer.kind, measure, validation, full or validation, holdout, seed)
    if measure.objective.is_hedged and (debiased := evidence("validation", objective.debiased)):
        ranked.facts.debiased_leader = debiased.means()[ranked.board.variant].round(12).idxmax()
    planned = [window.fold for window in context.windows() if window.role == "validation"]
    ranked.facts.missing_folds = [fold for fold in planned if not context.find(scorer.scoring, fold)]
    if (window := holdout_of(context)) and ranked.facts.holdout == "none":
        is_sealed = context.study.split.sealed and not context.find(seal, window.fold)
        ranked.facts.holdout = "sealed" if is_sealed else "missing"
    return ranked


@stage(tradeoffs, "verdict", inputs=[leaderboard])
def build_tradeoffs(context: Context, key: str) -> Output[NoFacts]:
    """What the objective rewards: convergence, bias curves, the Pareto front, and the luck of sampled debiasing."""
    facts, settings = context.read(leaderboard).facts, context.study.verdict
    if not facts.ranks_lists:
        return Output()
    # These tables set debiasing beside the plain metric, which a hedge would blur.
    objective, scorer, test = facts.objective.unhedged, ListScorer(context), facts.objective.test or "logged"
    offline, known = offline_values(context, test, settings.pareto), described_metrics(context).with_built_in
    converged = convergence(offline, settings.converged_share)
    kept = offline[offline.variant.isin(converged.variant[converged.converged])]
    tests = [scorer.test(fold, test) for fold in scorer.folds("validation", test)]
    hits = [(one.debiaser, by_variant, one.own.hit_metric(objective.metric)) for one, by_variant in tests]
    output = Output[NoFacts](
        {
            "convergence": converged,
            "pareto": pareto(kept, [known[name] for name in settings.pareto], objective),
            "winners": winners(offline, objective),
            "sampling": sampling_sensitivity(
                hits, list(converged.variant), objective.debiased, settings.sampling_seeds
            ),
        }
    )
    if converged.converged.sum() >= FEWEST_FOR_CORRELATION:
        output.tables["bias_curves"] = bias_curves(usual_metrics(kept, [objective.metric]), known)
    return output
