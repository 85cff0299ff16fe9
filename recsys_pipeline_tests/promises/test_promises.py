"""What was written against a release, or stored by it, keeps working."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_pipeline.cli.main import app
from recsys_pipeline_tests.support import ROOT, recsys

HERE = Path(__file__).parent
RELEASES = ["8801b68", "c6c54d6"]
EARLIER_FOLD = "2024-01-15"


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_program_written_against_a_release_still_works(tmp_path, release):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, HERE / f"program_{release}.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.fixture(
    params=[pytest.param(release, marks=() if release == RELEASES[-1] else pytest.mark.slow) for release in RELEASES]
)
def released(tmp_path, request):
    with tarfile.open(HERE / f"store-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def command(folder, name, *arguments):
    return recsys(name, folder / "study.toml", *arguments, "--store", folder / "store")


def table(folder, sql):
    done = command(folder, "query", sql, "--history")
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout), dtype=str)


def expected(folder, name):
    return pd.read_csv(folder / "expected" / f"{name}.csv", dtype=str)


def run_ids(folder):
    with dg.DagsterInstance.from_config(str(folder / "store" / "dagster")) as instance:
        metrics = instance.fetch_materializations(dg.AssetKey("metrics"), 100).records
        return {run.run_id for run in instance.get_runs()}, {record.partition_key for record in metrics}


def test_every_table_of_a_released_store_reads_as_it_did(released):
    files = sorted((released / "expected").iterdir())
    assert len(files) >= 20
    for path in files:
        columns = ", ".join(f'"{name}"' for name in expected(released, path.stem))
        arguments = [released / "study.toml", f"SELECT {columns} FROM {path.stem} ORDER BY ALL", "--history"]
        done = CliRunner().invoke(app, ["query", *map(str, arguments), "--store", str(released / "store")])
        assert done.stdout == path.read_text(), path.stem


@pytest.mark.slow
def test_a_run_on_a_released_store_keeps_its_earlier_fold_its_seal_and_dagsters_history(released):
    runs, folds = run_ids(released)
    assert len(runs) >= 3 and EARLIER_FOLD in folds
    done = command(released, "run", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["failed"] == 0, done.stderr
    assert command(released, "clean").returncode == 0

    before = expected(released, "metrics").query(f"fold == '{EARLIER_FOLD}'").drop(columns="exploratory")
    after = table(released, f"SELECT {', '.join(before)} FROM metrics WHERE fold = '{EARLIER_FOLD}' ORDER BY ALL")
    assert len(before) and after.equals(before.reset_index(drop=True))
    log = table(released, "FROM seal_log")
    assert log.event[:2].tolist() == ["frozen", "opened"] and set(expected(released, "seal_log").time) <= set(log.time)
    assert "cannot be frozen again" in command(released, "freeze").stderr
    later_runs, later_folds = run_ids(released)
    assert runs < later_runs and folds <= later_folds
    if (released / "results.csv").exists():
        assert table(released, "SELECT DISTINCT variant FROM experiments").variant.tolist() == ["item_knn"]
        assert set(table(released, "FROM export").user_id) == set(expected(released, "export").user_id)
