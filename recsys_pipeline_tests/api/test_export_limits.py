"""An export holds a user's model to the same limits as a run, and a failed one leaves nothing behind."""

import os
import signal
import sys

import pandas as pd
import pytest

from recsys_pipeline import UserError, open_study
from recsys_pipeline.api.launch import export
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline_tests.support import ROOT, models, planted_log, running, wait_for, write_study

pytestmark = pytest.mark.slow

SOURCE = """
import pathlib, time
import numpy as np
from recsys_pipeline import Config, Recommender

class Settings(Config):
    does: str

class Model(Recommender):
    Config = Settings

    def fit(self, train):
        self.popularity = train.popularity.astype(float)
        if self.config.does == "grow":
            held = np.ones(50_000_000)
            time.sleep(20)

    def score(self, queries):
        if self.config.does == "hang":
            pathlib.Path(__file__).with_name("hanging").touch()
            time.sleep(3600)
        scores = np.tile(self.popularity, (len(queries), 1))
        scores[:, : {"nan": None, "some_nan": 1}.get(self.config.does, 0)] = np.nan
        return scores
"""


def study_of(folder, does, compute=""):
    (folder / "out").mkdir()
    (folder / "out" / "lists.csv").write_text("earlier")
    (folder / "troubled.py").write_text(SOURCE)
    entries = f"[compute]\n{compute}\n" + models("troubled:Model", does=does, name="mine")
    return write_study(folder, planted_log(), rest=entries)


def is_untouched(folder):
    return os.listdir(folder / "out") == ["lists.csv"] and (folder / "out" / "lists.csv").read_text() == "earlier"


@pytest.mark.parametrize(
    ("does", "compute", "message"),
    [
        ("nan", "", "NaN for every item"),
        ("hang", 'time_limit = "1 second"', "compute.time_limit"),
        ("grow", "memory_gb = 0.2", "more than 0.2 GB, the limit in compute.memory_gb"),
    ],
)
def test_a_model_that_a_run_fails_is_not_exported(tmp_path, does, compute, message):
    with pytest.raises(UserError, match=f"mine failed on the whole log: .*{message}"):
        export(Project(study_of(tmp_path, does, compute)), str(tmp_path / "out" / "lists.csv"), ["mine"], 3, False)
    assert is_untouched(tmp_path)


def test_python_and_the_server_get_no_model_that_scores_only_nan(tmp_path):
    with pytest.raises(UserError, match="NaN for every item"):
        open_study(study_of(tmp_path, "nan")).model("mine")


def test_some_nan_is_warned_of(tmp_path):
    output = str(tmp_path / "out" / "lists.csv.gz")
    exported = export(Project(study_of(tmp_path, "some_nan")), output, ["mine"], 3, False)
    assert "mine: some scores are NaN" in exported.warnings[0] and len(pd.read_csv(output)) == 120 * 3


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_stopped_export_ends_and_leaves_nothing_beside_the_output(tmp_path, sent, status):
    arguments = study_of(tmp_path, "hang"), "--variant", "mine", "--output", tmp_path / "out" / "lists.csv"
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    options = {"cwd": ROOT, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with running(sys.executable, "-m", "recsys_pipeline", "export", *arguments, **options) as process:
        wait_for((tmp_path / "hanging").exists)
        os.killpg(process.pid, sent)
        assert process.wait(60) == status
    assert is_untouched(tmp_path)
