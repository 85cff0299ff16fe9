import json
import os

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.cleaning import clean_store
from recsys_pipeline.pipeline.engine.dry_run import planned_steps
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.results import parsed_files as parsing
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline.sql import connect, reader, scalar
from recsys_pipeline_tests.support import build, day, models, planted_log, results, write_study


@pytest.fixture
def study(tmp_path):
    path = write_study(tmp_path, planted_log(), split="folds = 2", rest=models("popular", "item_knn"))
    path.write_text(path.read_text().replace('"log.csv"', '"log*.csv"'))
    build(path, "leaderboard")
    return path


def fits(study, added=""):
    study.write_text(study.read_text() + added)
    return trial_counts(build(study, "leaderboard"))["fitted"]


def test_only_what_changed_is_fitted(study):
    os.utime(study.with_name("log.csv"), (0, 0))
    assert "leaderboard" not in {step.stage.name for step in Planner(Project(study), GRAPH).plan()}
    assert fits(study) == 0
    assert fits(study, models("ease")) == 3
    assert fits(study, "[evaluation]\nk = [7, 25]\niqr_coefs = [0.3]\n") == 0


@pytest.mark.slow
def test_a_late_row_refits_only_the_folds_that_it_reaches(study, monkeypatch):
    parsed, parse = [], parsing.parse_together
    monkeypatch.setattr(parsing, "parse_together", lambda *own: parsed.extend(own[1]) or parse(*own))
    study.with_name("log-late.csv").write_text(f"user_id,item_id,time\nu1,g2-03,{day(16)}\n")
    before = results(Project(study))
    steps = {row["asset"]: row for row in planned_steps(Project(study), GRAPH).to_pylist()}
    assert steps["raw_events"]["partitions"] == "2024-01-15" and steps["trained_variants"]["gb"] is not None
    assert results(Project(study)) == before
    assert fits(study) == 2
    assert [os.path.basename(path) for path in parsed] == ["log-late.csv"]


def test_a_damaged_file_is_never_read_and_is_rebuilt(study):
    project = Project(study)
    before = results(project)
    for table in ("raw_events", "events", "pairs", "recommendations", "metrics"):
        for path in (project.store.root / "files" / table).iterdir():
            path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match="damaged"):
        results(project)
    assert results(build(study, "leaderboard")) == before


@pytest.mark.slow
def test_clean_frees_a_removed_variant_and_keeps_the_rest(study):
    text, before = study.read_text(), results(Project(study))
    fits(study, models("als"))
    study.write_text(text)
    project = build(study, "leaderboard")
    would = clean_store(project, history=False, dry_run=True)
    assert clean_store(project, history=False, dry_run=False) == would > (0, 0)
    assert not list(project.store.root.glob("files/models/*")) and results(project) == before
    assert fits(study, models("ease")) == 3


def test_a_newer_store_and_a_folder_of_the_users_are_refused(study, tmp_path):
    (Project(study).store.root / "store.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="newer than this release"):
        Project(study)
    (tmp_path / "mine" / "files" / "photos").mkdir(parents=True)
    with pytest.raises(UserError, match="is no store"):
        build(study, store=tmp_path / "mine")


def test_the_studys_memory_is_duckdbs_too(tmp_path):
    limits = []
    for section in ("[compute]\nmemory_gb = 12\n", ""):
        Project(write_study(tmp_path, [], rest=section))
        with connect() as db, reader() as shared:
            limits += [scalar(connection, "SELECT current_setting('memory_limit')") for connection in (db, shared)]
    assert limits == ["11.1 GiB", "11.1 GiB", "2.7 GiB", "2.7 GiB"]
