"""Writing a run's outcome to MLflow."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from recsys_pipeline.errors import UserError

FIGURES = {"value": "objective", "low": "objective_low", "high": "objective_high", "rank": "rank"}
FIGURES |= {"full_value": "objective_full_test", "holdout_value": "objective_holdout"}


@dataclass(frozen=True)
class Outcome:
    title: str
    params: Mapping[str, Any]
    lift: float | None
    variants: pd.DataFrame  # the leaderboard, with `family` and `params`
    sentences: str
    report: str  # the page's HTML


def log_outcome(outcome: Outcome, experiment: str, tracking_uri: str | None) -> str:
    """One run for the study, with a child for each variant. Gives the id of the first."""
    try:
        from mlflow import MlflowClient
        from mlflow.entities import Metric, Param
        from mlflow.exceptions import MlflowException
    except ImportError:
        raise UserError("[mlflow] needs an extra. Install 'recsys-pipeline[mlflow]'.") from None

    def start_run(name: str, params: Mapping[str, Any], figures: Mapping[str, Any], **tags: str) -> str:
        run, now = client.create_run(experiment_id, tags=tags, run_name=name).info.run_id, int(time.time() * 1000)
        metrics = [Metric(key, float(value), now, 0) for key, value in figures.items() if pd.notna(value)]
        client.log_batch(run, metrics, [Param(key, str(value)) for key, value in params.items()])
        return run

    try:
        client = MlflowClient(tracking_uri)
        known = client.get_experiment_by_name(experiment)
        experiment_id = known.experiment_id if known else client.create_experiment(experiment)
        study = start_run(outcome.title, outcome.params, {"lift": outcome.lift})
        client.log_text(study, outcome.report, "report.html")
        client.log_text(study, outcome.sentences, "verdict.txt")
        for row in outcome.variants.to_dict("records"):
            params = {"family": row["family"], **json.loads(row["params"])}
            figures = {name: row[column] for column, name in FIGURES.items()}
            client.set_terminated(start_run(row["variant"], params, figures, **{"mlflow.parentRunId": study}))
        client.set_terminated(study)
    except MlflowException as error:
        cause = error.message.splitlines()[0]
        raise UserError(f"MLflow did not take the run: {cause} Check mlflow.tracking_uri, and run again.") from None
    return study
