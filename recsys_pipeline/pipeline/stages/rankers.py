"""Rankers: training, metrics, calibration, and the experiment with random rows."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.metrics.engine import METRICS_SCHEMA
from recsys_pipeline.metrics.exposure import popularity_groups
from recsys_pipeline.metrics.impressions import impression_metrics, log_loss
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.fitting import fit_sizes, rank_task
from recsys_pipeline.pipeline.results.folds import folds, load_fold
from recsys_pipeline.pipeline.results.metrics import MetricFacts, calibration, mixing, ranker_metrics
from recsys_pipeline.pipeline.results.seal import note_scored, seal
from recsys_pipeline.pipeline.results.trials import (
    FITTING_CHECKS,
    TrialFacts,
    load_predictions,
    trained_rankers,
    trials_output,
)
from recsys_pipeline.pipeline.results.variants import load_variants, variants
from recsys_pipeline.splits.fold import TESTS
from recsys_pipeline.splits.impressions import EARLIER_RANDOM
from recsys_pipeline.store.tables import read_table
from recsys_pipeline.sweep.ranking import MixTask
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.bootstrap import bootstrap
from recsys_pipeline.verdict.calibration import Scored, calibration_rows
from recsys_pipeline.verdict.query_values import uauc_values

FEWEST_TO_CALIBRATE = 100


@stage(
    trained_rankers,
    "models",
    inputs=[folds, variants],
    checks=FITTING_CHECKS,
    only_warns=True,
    fits=partial(fit_sizes, "ranker", rank_task),
)
def build_trained_rankers(context: Context, key: str) -> Output[TrialFacts]:
    """Every ranker, fitted on the fold's training impressions, with its chance for each later one."""
    trials = context.sweep(rank_task(context, key), load_variants(context, "ranker"), f"Training rankers {key}")
    return trials_output(key, trials)


@stage(ranker_metrics, "evaluation", inputs=[trained_rankers, seal])
def build_ranker_metrics(context: Context, key: str) -> Output[MetricFacts]:
    """uauc, auc and log loss on each test, as rows of `metrics` with no k."""
    labels, chances = load_predictions(context, key)
    frame, rows = labels.to_pandas(), []
    tests = [test for test in TESTS if (frame.part == test).any()]
    for test in tests:
        shown = frame[frame.part == test]
        user, label = pd.factorize(shown.user_id)[0], shown.label.to_numpy()
        shared = {"fold": key, "test": test, "view": "full", "test_share": 1.0}
        rows += [
            shared | {"variant": variant, "metric": metric, "value": value, "queries": count, "weight": count}
            for variant, table in chances.items()
            for metric, value, count in impression_metrics(user, label, table["chance"].to_numpy()[shown.index])
        ]
    note_scored(context, key)
    return Output({"metrics": pa.Table.from_pylist(rows, METRICS_SCHEMA)}, MetricFacts(tests=tests))


@stage(calibration, "evaluation", inputs=[trained_rankers, seal])
def build_calibration(context: Context, key: str) -> Output[NoFacts]:
    """Log loss and predicted over observed rates on the random test, before and after fitting earlier random rows."""
    labels, chances = load_predictions(context, key)
    earlier, tested = (labels["part"].to_numpy() == part for part in (EARLIER_RANDOM, "random"))
    if earlier.sum() < FEWEST_TO_CALIBRATE or not tested.any():
        return Output(notes={"skipped": "It needs random exposure both before the test and in it."})
    group = popularity_groups(load_fold(context, key).train.exposure)[labels["item"].to_numpy()]
    label, rows = labels["label"].to_numpy(), []
    for variant, table in chances.items():
        chance = table["chance"].to_numpy()
        parts = (Scored(chance[part], label[part], group[part]) for part in (earlier, tested))
        rows += [{"fold": key, "variant": variant, **row} for row in calibration_rows(*parts)]
    return Output({"calibration": pa.Table.from_pylist(rows)})


@stage(mixing, "evaluation", inputs=[folds, variants, seal])
def build_mixing(context: Context, key: str) -> Output[NoFacts]:
    """Does adding random-exposure rows to training help more than adding as many logged ones? LightGBM decides."""
    labels = context.read(folds, key).table("_labels")
    part, label = labels["part"].to_numpy(), labels["label"].to_numpy()
    if not (part == EARLIER_RANDOM).any():
        return Output(warnings=["impressions.mix_random needs random rows that precede the test and do not train."])
    variants = [variant for variant in load_variants(context, "ranker") if variant.family == "lightgbm"]
    variants = variants or [Variant.of("lightgbm", kind="ranker")]
    tests, rows, failures = [test for test in TESTS if (part == test).any()], [], []
    for trial in context.sweep(rank_task(context, key, MixTask), variants, f"Mixing {key}"):
        if not trial.manifest:
            failures.append(f"Mixing failed for {trial.variant.id}: {trial.failure}")
            continue
        arms = read_table([context.path(file) for file in trial.manifest.tables["predictions"]])
        chances = [column.to_numpy() for column in arms.columns]
        for test in tests:
            by_user = uauc_values(labels, chances, test)
            values = bootstrap(by_user.numerators, by_user.weights, context.study.verdict.seed)
            gains = values - values[[arms.column_names.index("control")]]
            rows += [
                {"fold": key, "variant": trial.variant.id, "test": test, "arm": arm}
                | {"rows_added": trial.manifest.details["rows_added"][arm], "uauc": values.value[at]}
                | {"over_control": gains.value[at], "low": gains.low[at], "high": gains.high[at]}
                | {"log_loss": log_loss(label[part == test], np.asarray(chances[at])[part == test])}
                for at, arm in enumerate(arms.column_names)
            ]
    return Output({"mixing": pa.Table.from_pylist(rows)}, warnings=failures, complete=not failures)
