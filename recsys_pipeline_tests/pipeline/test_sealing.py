import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import sources
from recsys_pipeline.hashing.fingerprint import file_digest
from recsys_pipeline.pipeline.engine.context import BUILDERS
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results import seal as sealing
from recsys_pipeline.pipeline.results.database import INPUTS
from recsys_pipeline_tests.support import build, frame, models, planted_log, recsys, select, write_study

HOLDOUT = "2024-01-22"
SEALED = "folds = 1\nsealed = true\n"
MODELS = models("popular", "als")
OWN = "from recsys_pipeline.models.families.popular import Popular\nclass Own(Popular):\n    pass\n"


def exploratory(project):
    return {name for (name,) in select(project, "SELECT DISTINCT variant FROM metrics WHERE exploratory")}


def intact(project):
    return project.require("seal", HOLDOUT).checks[0].passed


def frozen(folder, rest=MODELS):
    study = write_study(folder, planted_log(), split=SEALED, rest=rest)
    sealing.freeze_holdout(build(study, "recommendations"))
    return study


@pytest.mark.slow
def test_the_holdout_is_scored_only_after_freezing(tmp_path):
    study = write_study(tmp_path, planted_log(), split=SEALED, rest=MODELS)
    assert "The holdout is sealed" in recsys("run", study).stdout
    project = Project(study)
    assert select(project, "SELECT DISTINCT fold FROM metrics") == [("2024-01-15",)]
    assert list(frame(project, "FROM power")) == ["kind", "quantity", "users", "standard_error", "detectable"]
    with pytest.raises(UserError, match="is sealed"):
        Planner(project, GRAPH).materialize(Planner(project, GRAPH).stages["metrics"], HOLDOUT)
    assert recsys("freeze", study).returncode == 0
    project = build(study)
    assert (
        intact(project) and not exploratory(project) and project.require("leaderboard").details["holdout"] == "scored"
    )
    assert select(project, "SELECT event FROM seal_log") == [("frozen",), ("opened",)]
    with pytest.raises(UserError, match="cannot be frozen again"):
        sealing.freeze_holdout(project)


def test_an_added_variant_is_exploratory_in_every_table(tmp_path):
    study = frozen(tmp_path)
    study.write_text(study.read_text() + models("item_knn"))
    project = build(study, "verdict")
    assert not intact(project) and exploratory(project) == {"item_knn"}
    assert all(
        "exploratory" in frame(project, f"FROM {table} LIMIT 0") for table in set(project.table_files()) - INPUTS
    )


@pytest.mark.slow
@pytest.mark.parametrize("change", ["config", "hypothesis", "code"])
def test_a_change_after_freezing_makes_everything_exploratory(tmp_path, monkeypatch, change):
    study = frozen(tmp_path)
    if change == "code":
        monkeypatch.setattr(sealing, "source_version", lambda *modules: "edited")
    else:
        text = study.read_text()
        study.write_text(text + "[evaluation]\nk = 7\n" if change == "config" else 'hypotheses = "als wins"\n' + text)
    project = build(study, "metrics")
    assert not intact(project) and exploratory(project) == {"popular", "als"}


def test_the_seal_holds_the_code_that_judges_and_not_the_report():
    frozen_code, builders = sources(*sealing.JUDGES), sources(*BUILDERS)
    assert set(sealing.JUDGES) | {"recsys_pipeline.metrics.kernels", "recsys_pipeline.verdict.lifts"} <= set(
        frozen_code
    )
    assert not [name for name in frozen_code if name.startswith("recsys_pipeline.report")]
    report = builders["recsys_pipeline.report"]
    assert set(BUILDERS) <= set(builders) and report.version != file_digest(report.file)  # its templates count


def test_a_changed_model_file_is_caught(tmp_path):
    (source := tmp_path / "sealed_model.py").write_text(OWN)
    study = frozen(tmp_path, MODELS + models("sealed_model:Own"))
    source.write_text(OWN + "# edited\n")
    project = Project(study)
    stored = project.store.root / project.require("trained_variants", HOLDOUT).blobs["als"].name
    content = stored.read_bytes()
    stored.write_bytes(content[:-4] + b"edit")
    assert (
        Planner(project, GRAPH).staleness(Planner(project, GRAPH).stages["trained_variants"], HOLDOUT)
        == "a file is damaged"
    )
    assert exploratory(build(study, "metrics")) == {"sealed_model:Own"} and stored.read_bytes() == content


@pytest.mark.slow
def test_a_holdout_that_was_seen_cannot_be_sealed_afterwards(tmp_path):
    build(write_study(tmp_path, planted_log(), split="folds = 1", rest=MODELS), "metrics")
    assert exploratory(build(frozen(tmp_path), "metrics")) == {"popular", "als"}
