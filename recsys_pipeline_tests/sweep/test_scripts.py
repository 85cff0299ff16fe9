"""A script needs no `__main__` guard, since workers do not import it."""

import os
import subprocess
import sys

import pytest

from recsys_pipeline_tests.support import ROOT, models, planted_log, running, write_study

pytestmark = pytest.mark.slow

SCRIPT = """
from recsys_pipeline import open_study
print("started")
print(*open_study("study.toml").run().variant)
"""
MODEL = """
from recsys_pipeline import Recommender
class Model(Recommender):
    def fit(self, train): ...
    def score(self, queries): ...
"""


def python(folder, argument, script):
    (folder / "script.py").write_text(script)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with running(sys.executable, argument, cwd=folder, env=environment, text=True, **pipes) as process:
        return process.communicate(script, timeout=180)


@pytest.mark.parametrize("argument", ["script.py", "-"])
def test_a_script_without_a_guard_runs_once(tmp_path, argument):
    write_study(tmp_path, planted_log())
    printed, said = python(tmp_path, argument, SCRIPT)
    assert printed == "started\npopular\n" and "started" not in said, said


def test_a_models_module_that_runs_its_study_is_told_to_guard_that(tmp_path):
    write_study(tmp_path, planted_log(), rest=models("script:Model"))
    assert 'Put that call under `if __name__ == "__main__":`' in python(tmp_path, "script.py", MODEL + SCRIPT)[1]
