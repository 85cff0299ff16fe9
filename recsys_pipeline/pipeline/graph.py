"""Every stage, in the order in which they run. The engine is handed this list.

A stage whose asset does not apply to a study, such as `items` without [items], is left out. Neighbours of one scope
share a Dagster run, so the scope changes as seldom as it can.
"""

from recsys_pipeline.pipeline.engine.stage import AnyStage
from recsys_pipeline.pipeline.stages import (
    alignment,
    comparison,
    decisions,
    diagnostics,
    experiments,
    export,
    folds,
    forecast,
    history,
    impressions,
    joins,
    leaderboard,
    lifts,
    metrics,
    own_metrics,
    rankers,
    recommenders,
    repeats,
    replay,
    report,
    seal,
    search,
    sources,
    tracking,
    variants,
    verdict,
    weeks,
)

GRAPH: list[AnyStage] = [
    # Once for the study. The variants go first, so that a mistyped parameter is reported before a large log is read.
    variants.build_variants,
    sources.build_items,
    sources.build_users,
    sources.build_further_tests,
    sources.build_log_files,
    sources.build_impression_files,
    sources.build_exposure_files,
    joins.build_id_joins,
    # For each week
    weeks.build_raw_events,
    weeks.build_sessions,
    # For each fold. A search comes between, since it looks at all validation folds.
    folds.build_folds,
    own_metrics.build_own_metrics,
    search.build_search,
    rankers.build_trained_rankers,
    recommenders.build_trained_variants,
    recommenders.build_recommendations,
    seal.build_seal,
    diagnostics.build_diagnostics,
    metrics.build_metrics,
    impressions.build_impression_metrics,
    rankers.build_ranker_metrics,
    rankers.build_calibration,
    rankers.build_mixing,
    # Once for the study
    alignment.build_alignment,
    comparison.build_power,
    comparison.build_test_comparison,
    leaderboard.build_leaderboard,
    lifts.build_lifts,
    experiments.build_experiment_results,
    forecast.build_forecast,
    repeats.build_repeats,
    leaderboard.build_tradeoffs,
    replay.build_replay,
    verdict.build_verdict,
    decisions.build_decisions,
    history.build_history,
    export.build_export,
    report.build_report,
    tracking.build_mlflow_run,
]
