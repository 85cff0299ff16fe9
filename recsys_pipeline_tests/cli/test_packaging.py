import json
import subprocess
import sys
import zipfile

import pytest

from recsys_pipeline_tests.support import ROOT, recsys

pytestmark = pytest.mark.slow


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    files = [path for path in (ROOT / "recsys_pipeline").rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= set(
        zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    )


def test_the_demo_plays_its_plan_and_a_rerun_has_nothing_to_do(tmp_path):
    result = recsys("demo", "--store", tmp_path)  # a smaller shop has too few buyers for a plan
    assert "[[experiments]]" in result.stderr and "Experiment test-1, after 7 days:" in result.stderr
    assert (
        "after 14 days:" in result.stdout + result.stderr and "Next: " in result.stdout and "recsys ui" in result.stderr
    )
    assert "simulated" in result.stderr and (tmp_path / "report.html").stat().st_size < 8e6
    again = recsys("run", tmp_path / "simulated-shop" / "demo.toml", "--store", tmp_path, "--dry-run", "--json")
    assert json.loads(again.stdout) == {"steps": []}
