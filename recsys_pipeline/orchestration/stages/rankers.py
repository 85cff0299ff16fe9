"""Rankers: training, metrics, calibration, and the experiment with random rows."""

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.analysis.bootstrap import bootstrap
from recsys_pipeline.analysis.calibration import Scored, calibration_rows
from recsys_pipeline.metrics.engine import METRICS_SCHEMA
from recsys_pipeline.metrics.exposure import popularity_groups
from recsys_pipeline.metrics.impressions import impression_metrics, log_loss
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.judging import uauc_part
from recsys_pipeline.project.loading import load_fold, load_predictions, load_variants
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sealing import note_scored
from recsys_pipeline.project.sweeping import rank_task, sweep, trials_manifest
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.splits.impressions import EARLIER_RANDOM
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.ranking import MixTask
from recsys_pipeline.sweep.variants import Variant

FEWEST_TO_CALIBRATE = 100


def _has_rankers(study: Study) -> bool:
    return bool(study.rankers)


def _settings(project: Project, key: str) -> object:
    return project.study.impressions


@stage("fold", "models", deps=["folds", "variants"], applies=_has_rankers, settings=_settings)
def trained_rankers(project: Project, key: str) -> Manifest:
    """Every ranker, fitted on the fold's training impressions, with its chance for each later one."""
    trials = sweep(project, rank_task(project, key), load_variants(project, "ranker"), f"Training rankers {key}")
    return trials_manifest(project, key, trials)


@stage("fold", "evaluation", deps=["trained_rankers", "folds", "seal"], applies=_has_rankers)
def ranker_metrics(project: Project, key: str) -> Manifest:
    """uauc, auc and log loss on each test, as rows of `metrics` with no k."""
    labels, chances = load_predictions(project, key)
    frame, rows = labels.to_pandas(), []
    tests = [test for test in TESTS if (frame.part == test).any()]
    for test in tests:
        own = frame[frame.part == test]
        user, shared = pd.factorize(own.user_id)[0], {"fold": key, "test": test, "view": "full", "test_share": 1.0}
        rows += [
            shared | {"variant": variant, "metric": metric, "value": value, "queries": n, "weight": n}
            for variant, table in chances.items()
            for metric, value, n in impression_metrics(
                user, own.label.to_numpy(), table["chance"].to_numpy()[own.index]
            )
        ]
    note_scored(project, key)
    return project.store.manifest_of({"metrics": pa.Table.from_pylist(rows, METRICS_SCHEMA)}, details={"tests": tests})


@stage("fold", "evaluation", deps=["trained_rankers", "folds", "seal"], applies=_has_rankers)
def calibration(project: Project, key: str) -> Manifest:
    """Log loss and predicted over observed rates on the random test, before and after fitting earlier random rows."""
    labels, chances = load_predictions(project, key)
    parts = [labels["part"].to_numpy() == part for part in (EARLIER_RANDOM, "random")]
    if parts[0].sum() < FEWEST_TO_CALIBRATE or not parts[1].any():
        return Manifest(notes={"skipped": "It needs random exposure both before the test and in it."})
    group = popularity_groups(load_fold(project, key).train.exposure)[labels["item"].to_numpy()]
    label = labels["label"].to_numpy()
    rows = [
        {"fold": key, "variant": variant, **row}
        for variant, table in chances.items()
        for row in calibration_rows(*(Scored(table["chance"].to_numpy()[own], label[own], group[own]) for own in parts))
    ]
    return project.store.manifest_of({"calibration": pa.Table.from_pylist(rows)})


@stage(
    "fold",
    "evaluation",
    deps=["folds", "variants", "seal"],
    applies=lambda study: _has_rankers(study) and study.impressions.mix_random,
    settings=_settings,
)
def mixing(project: Project, key: str) -> Manifest:
    """Does adding random-exposure rows to training help more than adding as many logged ones? LightGBM decides."""
    labels = project.table("folds", "_labels", key)
    part = labels["part"].to_numpy()
    if not (part == EARLIER_RANDOM).any():
        return Manifest(warnings=["impressions.mix_random needs random rows that precede the test and do not train."])
    variants = [variant for variant in load_variants(project, "ranker") if variant.family == "lightgbm"]
    task = rank_task(project, key, MixTask)
    trials = sweep(project, task, variants or [Variant.of("lightgbm", kind="ranker")], f"Mixing {key}")
    rows, label = [], labels["label"].to_numpy()
    for trial in filter(lambda trial: trial.manifest, trials):
        assert trial.manifest
        arms = ParquetTables({"arms": project.store.paths([trial.manifest], "predictions")[0]})["arms"]
        chances = [column.to_numpy() for column in arms.columns]
        for test in (test for test in TESTS if (part == test).any()):
            values = bootstrap(*uauc_part(labels, chances, test)[1:], seed=project.study.verdict.seed)
            gains = values - values[[arms.column_names.index("control")]]
            rows += [
                {"fold": key, "variant": trial.variant.id, "test": test, "arm": arm}
                | {"rows_added": trial.manifest.details["rows_added"][arm], "uauc": values.value[at]}
                | {"over_control": gains.value[at], "low": gains.low[at], "high": gains.high[at]}
                | {"log_loss": log_loss(label[part == test], np.asarray(chances[at])[part == test])}
                for at, arm in enumerate(arms.column_names)
            ]
    manifest = project.store.manifest_of({"mixing": pa.Table.from_pylist(rows)})
    manifest.details["used"] = [trial.key for trial in trials]
    manifest.warnings += [f"Mixing failed for {trial.variant.id}: {trial.failure}" for trial in trials if trial.failure]
    manifest.complete = not manifest.warnings
    return manifest
