"""The walk-through and the Python page, run as they are written, with a real local MLflow store."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_pipeline.cli.main import app
from recsys_pipeline_tests.support import ROOT, planted_log


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """What each command of the walk-through printed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("manual"))
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/mlflow.db")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        log = planted_log(weeks=6).set_axis(["customer", "sku", "time"], axis=1)
        log.assign(price=2).to_csv("orders.csv", index=False)
        pd.DataFrame({"sku": log.sku.unique(), "adult": "no", "launched": "2023-01-01"}).to_csv("products.csv")
        outputs = []
        for language, text in blocks("launch.md"):
            if language == "toml":
                Path("study.toml").write_text(f"{text}\n[mlflow]\n")
            elif language == "csv":
                Path("results.csv").write_text(text)
            for line in text.splitlines() if language == "sh" else ():
                outputs.append(CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).stdout)
        yield outputs


def test_the_walk_through_ends_in_a_launch(printed):
    assert pd.read_parquet("lists.parquet").user_id.nunique() == 120 and len(pd.read_csv("similar.csv"))
    last = json.loads(printed[-1])
    assert (last["decision"], last["leader"], last["fitted"]) == ("ship", "ease", 0)


def test_the_python_page_runs(printed):
    names = {}
    for _, code in blocks("python.md"):
        exec(code, names)
    assert len(names["lists"]) == 15 and names["board"].variant[0] != "popular" and Path("report.html").exists()


def test_each_changed_result_is_a_run_in_mlflow(printed):
    from mlflow import MlflowClient

    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    studies = {run.data.params["decision"]: run.info.run_id for run in runs if "decision" in run.data.params}
    assert sorted(studies) == ["ship", "test"] and len(runs) == 2 * (1 + 3)
    assert {file.path for file in client.list_artifacts(studies["ship"])} == {"report.html", "verdict.txt"}
    ease = next(run.data for run in runs if run.info.run_name == "ease")
    assert f"ease,{ease.metrics['objective']}" in printed[1] and "regularization" in ease.params
