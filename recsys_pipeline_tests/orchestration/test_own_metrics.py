"""A user's own metric in Dagster, in a process that outlives its edits."""

import pytest

from recsys_pipeline_tests.orchestration.ui import Ui
from recsys_pipeline_tests.support import POPULAR, planted_log, write_study

FOLD = "2024-01-22"
SOURCE = """
from pathlib import Path
from recsys_pipeline import GainMetric

class Scaled(GainMetric):
    def gain(self, items):
        return items.popularity * float(Path(__file__).with_name("rate.txt").read_text())
"""


@pytest.mark.slow
def test_its_check_fails_until_it_is_mended_and_the_sensor_sees_its_code_and_its_file(tmp_path):
    (tmp_path / "watched_metric.py").write_text(SOURCE)
    ui = Ui(write_study(tmp_path, planted_log(), rest='[evaluation]\nmetrics = ["watched_metric:Scaled"]\n' + POPULAR))
    assert ui.materialize().success and ui.checks("own_metrics", "all_metrics_computed") == {FOLD: "FAILED"}
    assert "No file has changed" in ui.tick()["new_log_files"]
    for file, text in (("rate.txt", "2"), ("watched_metric.py", SOURCE.replace(" * ", " / "))):
        (tmp_path / file).write_text(text)
        assert "Something has changed" in ui.tick()["new_log_files"] and ("verdict", None) in ui.marks()
        ui.update()
        assert ui.checks("own_metrics", "all_metrics_computed") == {FOLD: "SUCCEEDED"}
        assert "No file has changed" in ui.tick()["new_log_files"] and ui.marks() == {}
