"""Every stage, in an order in which each follows all that it reads."""

from recsys_pipeline.orchestration.stages import folds, leaderboard, logs, metrics, sweep

STAGES = (
    sweep.variants,
    logs.log_files,
    logs.items,
    logs.further_tests,
    logs.raw_events,
    logs.sessions,
    folds.folds,
    sweep.trained_variants,
    sweep.recommendations,
    metrics.metrics,
    leaderboard.leaderboard,
)
