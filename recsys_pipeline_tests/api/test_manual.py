"""The walk-through and the Python page, run as they are written, with a real local MLflow store."""

import json
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_pipeline.cli.main import app
from recsys_pipeline_tests.support import ROOT, needs_extra, planted_log

pytestmark = pytest.mark.slow


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def let_customers_order():
    """Every customer of one arm buys from their list, and few of the other."""
    lists = pd.read_parquet("lists.parquet").query("rank == 1")
    bought = lists[(lists.variant == "ease") | (lists.index % 70 == 0)]
    orders = bought[["user_id", "item_id"]].assign(time="2024-02-14 12:00:00", price=2)
    orders.to_csv("orders.csv", mode="a", header=False, index=False)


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
                with Path("study.toml").open("a") as study:
                    study.write(text + ("\n[mlflow]\n" if find_spec("mlflow") and "[log]" in text else ""))
            for line in text.splitlines() if language == "sh" else ():
                outputs.append(CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).stdout)
                if "--experiment" in line:
                    let_customers_order()
        yield outputs


def test_the_walk_through_ends_in_a_launch(printed):
    assert pd.read_parquet("lists.parquet").user_id.nunique() == 120 and len(pd.read_csv("similar.csv"))
    assert "[[experiments]]" in printed[0]
    last = json.loads(printed[3])
    assert (last["decision"], last["leader"], last["fitted"]) == ("ship", "ease", 0)


def test_the_python_page_runs(printed):
    names = {}
    for _, code in blocks("python.md"):
        exec(code, names)
    assert len(names["lists"]) == 15 and names["board"].variant[0] != "popular" and Path("report.html").exists()


def test_each_changed_result_is_a_run_in_mlflow(printed):
    needs_extra("mlflow")
    from mlflow import MlflowClient

    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    studies = {run.data.params["decision"]: run.info.run_id for run in runs if "decision" in run.data.params}
    assert sorted(studies) == ["ship", "test"] and len(runs) == 2 * (1 + 3)
    assert {file.path for file in client.list_artifacts(studies["ship"])} == {"report.html", "verdict.txt"}
    ease = next(run.data for run in runs if run.info.run_name == "ease")
    assert f"ease,{ease.metrics['objective']}" in printed[1] and "regularization" in ease.params
