"""A variant that fails is named wherever the verdict is shown, and its fold is not all green."""

import json

import pytest

from recsys_pipeline.cli.run import finish
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline_tests.orchestration.ui import Ui
from recsys_pipeline_tests.support import models, planted_log, select, write_study

VALIDATION, HOLDOUT = "2024-01-15", "2024-01-22"
SOURCE = """
from recsys_pipeline.models.families.popular import Popular

class Broken(Popular):
    def fit(self, train):
        raise ValueError("no history\\nfor 'u7'")

class Late(Popular):
    def fit(self, train):
        assert train.window.fold != "2024-01-22", "too many events"
        super().fit(train)
"""


@pytest.mark.slow
def test_the_verdict_names_it_and_a_check_fails_until_it_is_mended(tmp_path, capsys):
    (tmp_path / "failing.py").write_text(SOURCE)
    entries = "[compute]\nworkers = 1\n" + models("popular", "item_knn", "failing:Broken", "failing:Late")
    ui = Ui(study := write_study(tmp_path, planted_log(), split="folds = 1", rest=entries))
    assert ui.materialize().success and ui.marks() == {}
    assert ui.checks("trained_variants", "all_variants_fitted") == {VALIDATION: "FAILED", HOLDOUT: "FAILED"}

    project = Project(study)
    said = [text for (text,) in select(project, "SELECT sentence FROM verdict WHERE topic = 'failed' ORDER BY place")]
    assert said[0].startswith("This verdict leaves out failing:Broken, which failed: ValueError: no history for [hid")
    assert said[1] == "The holdout has no result for failing:Late, which failed: AssertionError: too many events."
    assert sum("failing:Broken" in warning for warning in project.warnings()) == 1

    capsys.readouterr()
    finish(project, study, [])
    lines = capsys.readouterr().out.split("\n\n")[0].splitlines()
    assert len(lines) <= 10 and f"Caveat: {' '.join(said)}" in lines
    finish(project, study, [], as_json=True)
    assert list(json.loads(capsys.readouterr().out)["failed_variants"]) == ["failing:Broken", "failing:Late"]

    study.write_text(study.read_text().replace(', "failing:Broken"', ""))
    ui.update()
    assert ui.checks("trained_variants", "all_variants_fitted") == {VALIDATION: "SUCCEEDED", HOLDOUT: "FAILED"}
    assert "Broken" not in str(select(Project(study), "SELECT sentence FROM verdict"))
