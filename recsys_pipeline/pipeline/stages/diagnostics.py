"""Where a recommender loses its targets."""

from collections.abc import Sequence

import pyarrow as pa

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.fitting import list_task
from recsys_pipeline.pipeline.results.folds import folds
from recsys_pipeline.pipeline.results.metrics import diagnostics
from recsys_pipeline.pipeline.results.seal import seal
from recsys_pipeline.pipeline.results.trials import trained_variants, trial_tables
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.store.manifest import Check
from recsys_pipeline.store.tables import ParquetTables, read_table
from recsys_pipeline.sweep.diagnosis import DiagnosisTask, has_diagnosis
from recsys_pipeline.sweep.variants import Variant

CHECKS = {"history_alone": "A two-stage model's graph and statistics saw nothing of its ranker's period or the test."}


@stage(diagnostics, "evaluation", inputs=[trained_variants, seal], checks=CHECKS)
def build_diagnostics(context: Context, key: str) -> Output[NoFacts]:
    """For two_stage, candidate recall, misses by stage and feature importances. For semantic_id, the beam's loss."""
    fitted = context.read(trained_variants, key).facts.trials
    variants = [variant for variant in load_variants(context, "recommender") if variant.id in fitted]
    variants = list(filter(has_diagnosis, variants))
    trials = context.sweep(_task(context, key, variants), variants, f"Diagnosing {key}")
    failures = [f"Diagnosing {trial.variant.id} failed: {trial.failure}" for trial in trials if trial.failure]
    tables = trial_tables(trials)
    periods = [read_table([context.path(file)]) for file in tables.get("training_periods", [])]
    return Output({**tables}, checks=[check_periods(periods)], warnings=failures, complete=not failures)


def _task(context: Context, key: str, variants: Sequence[Variant]) -> DiagnosisTask:
    task, evaluation = list_task(context, key), context.study.evaluation
    blobs, objective = context.read(trained_variants, key).blobs, evaluation.stated_objective
    files = {variant.id: blobs[variant.id] for variant in variants if variant.id in blobs}
    (files["targets"],) = context.read(folds, key).files("targets")
    tables = ParquetTables({**task.tables.sources, **{name: context.path(file) for name, file in files.items()}})
    settings = (evaluation.all_k, evaluation.beam_widths, objective.k, objective.test)
    task_key = fingerprint(task.key, files["targets"], settings)
    return DiagnosisTask(task_key, tables, task.size, task.window, task.split, task.depth, task.queries, evaluation)


def check_periods(tables: list[pa.Table]) -> Check:
    """Under leave-last-out the periods are each user's own, and the inner fold's leakage check has covered them."""
    rows = [row for table in tables for row in table.to_pylist() if row["ranker_start"]]
    wrong = [
        row["variant"]
        for row in rows
        if not row["history_last_event"] < row["ranker_start"] <= row["ranker_last_target"] < row["test_start"]
    ]
    message = f"Periods overlap for {', '.join(wrong)}." if wrong else f"{len(rows)} variants have them in time order."
    return Check(name="history_alone", passed=not wrong, message=message)
