"""Where a recommender loses its targets."""

import pyarrow as pa

from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.loading import load_variants
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sweeping import diagnosis_task, sweep
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.section import as_list
from recsys_pipeline.sweep.diagnosis import has_diagnosis

DIAGNOSED = {"two_stage", "semantic_id"}


@stage(
    "fold",
    "evaluation",
    deps=["trained_variants", "folds", "seal"],
    checks={
        "history_alone": "A two-stage model's graph and statistics saw nothing of its ranker's period or the test."
    },
    applies=lambda study: any(DIAGNOSED & set(map(str, as_list(grid.get("family")))) for grid in study.models),
    settings=lambda project, key: project.study.evaluation,
)
def diagnostics(project: Project, key: str) -> Manifest:
    """For two_stage, candidate recall, misses by stage and feature importances. For semantic_id, the beam's loss."""
    fitted = project.require("trained_variants", key).details["trials"]
    variants = [own for own in load_variants(project, "recommender") if own.id in fitted and has_diagnosis(own)]
    trials = sweep(project, diagnosis_task(project, key, variants), variants, f"Diagnosing {key}")
    failures = [f"Diagnosing {trial.variant.id} failed: {trial.failure}" for trial in trials if trial.failure]
    manifest = Manifest(details={"used": [trial.key for trial in trials]}, warnings=failures, complete=not failures)
    for own in filter(None, (trial.manifest for trial in trials)):
        for table, files in own.tables.items():
            manifest.add(table, *files)
    paths = project.store.paths([manifest], "training_periods")
    manifest.checks.append(check_periods([*ParquetTables(dict(zip(paths, paths, strict=True))).values()]))
    return manifest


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
