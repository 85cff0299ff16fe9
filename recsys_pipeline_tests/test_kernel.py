import os
import subprocess
import sys

import numba.core.caching
import pytest

from recsys_pipeline.kernel import kernel
from recsys_pipeline_tests.support import ROOT

CALLEE = "from recsys_pipeline.kernel import kernel\nSTEP = {}\n@kernel()\ndef scaled(x):\n    return {} * x\n"
CALLER = "from callee import STEP, kernel, scaled\n@kernel()\ndef answer(x):\n    return scaled(x) + STEP\n"
ASK = "from caller import answer; print(answer(1), len(answer.stats.cache_hits))"


@pytest.mark.slow
def test_the_cache_is_used_until_a_callee_or_constant_in_another_file_changes(tmp_path):
    def answer_and_cache_hits(step, factor):
        (tmp_path / "callee.py").write_text(CALLEE.format(step, factor))
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        return subprocess.check_output([sys.executable, "-Bc", ASK], cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert answer_and_cache_hits(1, 10) == ["11", "0"]
    assert answer_and_cache_hits(1, 10) == ["11", "1"]
    assert answer_and_cache_hits(2, 20) == ["22", "0"]


def test_a_kernel_works_where_no_folder_can_be_written(monkeypatch):
    def refuse(path, exist_ok):  # file modes would not stop root, as which tests often run
        raise PermissionError(path)

    monkeypatch.setattr(numba.core.caching.os, "makedirs", refuse)

    @kernel()
    def double(x):
        return 2 * x

    assert double(2) == 4 and double.stats.cache_path is None
