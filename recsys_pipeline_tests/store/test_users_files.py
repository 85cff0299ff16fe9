"""A store shares a folder with the user's files, and a machine with other studies."""

import json
import shutil

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.cleaning import clean_store
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.queries import query_tables
from recsys_pipeline.pipeline.results.report import show_report
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline.report import page
from recsys_pipeline_tests.support import build, models, planted_log, write_study

THEIRS = ["manifests/prod/deploy.json", "report.html", "files/invoices/march.pdf", "scratch/notes.txt"]


@pytest.fixture(scope="module", autouse=True)
def plain_page():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "build_page", lambda results: results.facts.leader)
        yield


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(write_study(tmp_path_factory.mktemp("built"), planted_log()))


@pytest.fixture
def project(built, tmp_path):
    shutil.copytree(built.store.root, tmp_path / "store")
    return Project(built.study_path, tmp_path / "store")


def put(folder, name):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text('{"mine": true}')


def doubts(project):
    said = []
    with query_tables(project, "SELECT count(*) FROM events", warn=said.append):
        return " ".join(said)


@pytest.mark.parametrize("name", [*THEIRS[:3], "store.json"])
def test_a_folder_in_which_a_store_would_need_the_users_names_is_refused(built, tmp_path, name):
    put(tmp_path, name)
    with pytest.raises(UserError, match="is no store"):
        build(built.study_path, store=tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]


def test_the_users_files_in_a_store_outlive_runs_and_cleaning(project):
    for name in THEIRS:
        put(project.store.root, name)
    build(project.study_path, store=project.store.root)
    clean_store(project, history=True, dry_run=False)
    assert show_report(project).read_text() == "popular"
    assert all(json.loads((project.store.root / name).read_text()) == {"mine": True} for name in THEIRS)


def test_another_study_neither_reads_nor_cleans_the_store(project, tmp_path):
    other = Project(write_study(tmp_path, planted_log(), split='protocol = "untimed"'), project.store.root)
    for act in (doubts, lambda study: clean_store(study, history=True, dry_run=False)):
        with pytest.raises(UserError, match=f"holds the results of {project.study_path}"):
            act(other)
    assert doubts(project) == ""


def test_stale_and_partial_answers_say_so(project):
    text, week = project.study_path.read_text(), project.store.root / "manifests" / "sessions" / "2024-01-08.json"
    try:
        project.study_path.write_text(text + models("ease"))
        assert "out of date, because" in doubts(Project(project.study_path, project.store.root))
    finally:
        project.study_path.write_text(text)
    week.write_text(week.read_text()[:50])
    with pytest.raises(UserError, match=r"2024-01-08\.json is damaged"):
        doubts(project)
    week.unlink()
    assert "partial: the store lacks sessions for 2024-01-08" in doubts(project)


@pytest.mark.slow
@pytest.mark.parametrize("harm", [lambda marker: marker.write_text(""), lambda marker: marker.unlink()])
def test_a_store_outlives_its_marker(project, harm):
    harm(project.store.root / "store.json")
    assert doubts(Project(project.study_path, project.store.root)) == ""
    assert trial_counts(build(project.study_path, store=project.store.root))["fitted"] == 0
    assert json.loads((project.store.root / "store.json").read_text()) == {"format": 1}
