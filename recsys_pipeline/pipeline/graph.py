"""Every stage, in the order in which they run, with the stages that it reads.

A stage may read whatever lies upstream of it. One that does not apply to a study, such as `items` without [items],
is left out. Neighbours of one scope share a Dagster run, so the scope changes as seldom as it can.
"""

from typing import Any, TypeAlias

from recsys_pipeline.pipeline.stage import Stage
from recsys_pipeline.pipeline.stages.alignment import alignment
from recsys_pipeline.pipeline.stages.comparison import power, test_comparison
from recsys_pipeline.pipeline.stages.diagnostics import diagnostics
from recsys_pipeline.pipeline.stages.export import export
from recsys_pipeline.pipeline.stages.folds import folds
from recsys_pipeline.pipeline.stages.forecast import forecast
from recsys_pipeline.pipeline.stages.history import history
from recsys_pipeline.pipeline.stages.impressions import impression_files, impression_metrics
from recsys_pipeline.pipeline.stages.joins import id_joins
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard, tradeoffs
from recsys_pipeline.pipeline.stages.lifts import lifts
from recsys_pipeline.pipeline.stages.metrics import metrics
from recsys_pipeline.pipeline.stages.rankers import calibration, mixing, ranker_metrics, trained_rankers
from recsys_pipeline.pipeline.stages.recommenders import recommendations, trained_variants
from recsys_pipeline.pipeline.stages.repeats import repeats
from recsys_pipeline.pipeline.stages.replay import replay
from recsys_pipeline.pipeline.stages.report import report
from recsys_pipeline.pipeline.stages.seal import seal
from recsys_pipeline.pipeline.stages.search import search
from recsys_pipeline.pipeline.stages.sources import further_tests, items, log_files, users
from recsys_pipeline.pipeline.stages.tracking import mlflow_run
from recsys_pipeline.pipeline.stages.variants import variants
from recsys_pipeline.pipeline.stages.verdict import verdict
from recsys_pipeline.pipeline.stages.weeks import raw_events, sessions

AnyStage: TypeAlias = Stage[Any]

GRAPH: dict[AnyStage, list[AnyStage]] = {
    # Once for the study. The variants go first, so that a mistyped parameter is reported before a large log is read.
    variants: [],
    items: [],
    users: [],
    further_tests: [],
    log_files: [],
    impression_files: [],
    id_joins: [log_files, items, users, further_tests],
    # For each week
    raw_events: [log_files],
    sessions: [raw_events],
    # For each fold. A search comes between, since it looks at all validation folds.
    folds: [sessions, items, users, further_tests],
    search: [folds, variants],
    trained_rankers: [folds, variants],
    trained_variants: [folds, variants, search],
    recommendations: [trained_variants],
    seal: [recommendations, trained_rankers],
    diagnostics: [trained_variants, seal],
    metrics: [recommendations, seal],
    impression_metrics: [recommendations, seal, impression_files],
    ranker_metrics: [trained_rankers, seal],
    calibration: [trained_rankers, seal],
    mixing: [folds, variants, seal],
    # Once for the study
    alignment: [metrics],
    power: [recommendations, trained_rankers, alignment],
    test_comparison: [metrics, ranker_metrics, alignment],
    leaderboard: [metrics, impression_metrics, ranker_metrics, alignment],
    lifts: [leaderboard],
    forecast: [lifts],
    repeats: [recommendations],
    tradeoffs: [leaderboard],
    history: [lifts],
    replay: [leaderboard],
    verdict: [forecast, repeats, tradeoffs, test_comparison],
    export: [verdict],
    report: [export, id_joins, verdict, history, diagnostics, calibration, mixing, power, replay],
    mlflow_run: [report],
}
