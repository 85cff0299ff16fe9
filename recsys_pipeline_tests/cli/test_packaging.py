import json
import re
import subprocess
import sys
import zipfile

from recsys_pipeline_tests.support import ROOT, recsys


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    files = [path for path in (ROOT / "recsys_pipeline").rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.relative_to(ROOT).as_posix() for path in files} <= set(
        zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    )


def test_the_demo_aligns_with_a_simulated_ab_test_and_a_rerun_has_nothing_to_do(tmp_path):
    result = recsys("demo", "--store", tmp_path, "--scale", 0.1)
    assert all(text in result.stdout for text in ("full test", "debiased at 1.5", "recsys ui"))
    assert re.search(r"online results of [4-8] arms in 2 experiments", result.stdout)  # two plans of up to four arms
    assert "simulated" in result.stderr and (tmp_path / "report.html").stat().st_size < 8e6
    again = recsys("run", tmp_path / "simulated-shop" / "demo.toml", "--store", tmp_path, "--dry-run", "--json")
    assert json.loads(again.stdout) == {"steps": []}
