"""The UI calls no stale study current, and no current one failed."""

import dagster as dg
import pandas as pd
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.metadata import REPORT_URL
from recsys_pipeline.orchestration.resource import StudyResource
from recsys_pipeline.pipeline.caveats import caveats
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline_tests.orchestration.ui import Ui
from recsys_pipeline_tests.support import POPULAR, build, day, models, planted_log, select, write_study

FOLD, FOLDS = "2024-01-22", dg.AssetKey("folds")


@pytest.fixture
def ui(tmp_path):
    study = write_study(tmp_path, planted_log(), rest=POPULAR)
    study.write_text(study.read_text().replace('"log.csv"', '"log*.csv"'))
    return Ui(study)


def add_a_month_of_repeats(ui):
    """Its fold has no target."""
    path, log = ui.study.with_name("log-again.csv"), planted_log()
    log.assign(time=log.time + pd.Timedelta(weeks=4)).to_csv(path, index=False)
    return path.unlink


def add_an_unreadable_month(ui):
    rows = pd.DataFrame({"user_id": "x", "item_id": ["g0-00"] * 5 + [""] * 500, "time": day(30)})
    rows.assign(user_id=["x"] * 5 + [""] * 500).to_csv(ui.study.with_name("log-broken.csv"), index=False)
    return ui.study.with_name("log-broken.csv").unlink


def ask_for_too_many_queries(ui):
    return edit(ui, "min_known_queries = 1", "min_known_queries = 9999")


def edit(ui, old, new):
    before = ui.study.read_text()
    ui.study.write_text(before.replace(old, new))
    return lambda: ui.study.write_text(before)


def test_a_new_model_marks_the_conclusions_although_nothing_watches_and_materializing_them_is_enough(ui):
    edit(ui, "[split]", "[automation]\nwatch = false\n[split]")
    ui.update()
    edit(ui, POPULAR, models("popular", "item_knn"))
    ui.tick()
    marks = ui.marks()
    assert set(marks.values()) == {"UNSYNCED"} and {"variants", "verdict", "report"} <= {name for name, _ in marks}
    ui.materialize(*(name for name, _ in marks))
    assert ui.marks() == {} and select(Project(ui.study), "SELECT count(*) FROM leaderboard") == [(2,)]


@pytest.mark.slow
def test_a_study_that_cannot_be_read_is_marked_and_the_sensor_says_why(ui, monkeypatch):
    ui.update()
    loaded = ui.definitions()
    monkeypatch.setattr(ui, "definitions", lambda: loaded)
    undo = edit(ui, "[split]", "[split]\nfoldz = 1")
    assert "foldz" in ui.tick()["new_log_files"] and ui.marks()["verdict", None] == "UNSYNCED"
    undo()
    ui.tick()
    assert ui.marks() == {}


@pytest.mark.slow
@pytest.mark.parametrize("harm", [add_a_month_of_repeats, add_an_unreadable_month, ask_for_too_many_queries])
def test_undoing_the_cause_of_a_failed_update_asks_for_another_and_that_mends_all(ui, harm):
    ui.update()
    for _ in range(2):  # the second time, its folds have failed before
        undo = harm(ui)
        with pytest.raises(UserError):
            ui.update()
        assert ui.marks()["verdict", None] == "FAILED" and not Project(ui.study).store.keys("verdict")
        undo()
        assert "Something has changed" in ui.tick()["new_log_files"]
        ui.update()
        ui.tick()
        assert ui.marks() == {} and ui.checks("folds", "leakage_free") == {FOLD: "SUCCEEDED"}


@pytest.mark.slow
def test_checks_have_their_outcomes_after_materialize_all_has_mended_an_unreadable_log(ui):
    ui.update()
    undo = add_an_unreadable_month(ui)
    with pytest.raises(UserError):
        ui.update()
    undo()
    ui.materialize()  # without a log, the assets have lost their partitions
    assert ui.checks("folds", "leakage_free") == ui.checks("metrics", "denominators_agree") == {FOLD: "SUCCEEDED"}


@pytest.mark.slow
def test_checks_have_their_outcomes_where_another_run_has_built_what_a_waiting_one_had_planned(ui, monkeypatch):
    build(ui.study, until="log_files")
    update = StudyResource.update

    def after_another_run(*arguments):
        monkeypatch.setattr(StudyResource, "update", update)
        ui.materialize("leaderboard")
        return update(*arguments)

    monkeypatch.setattr(StudyResource, "update", after_another_run)
    ui.materialize("folds", partition=FOLD)
    check = ui.instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(FOLDS, "leakage_free"))
    (latest,) = ui.instance.fetch_materializations(FOLDS, 1).records
    assert check.evaluation.target_materialization_data.storage_id == latest.storage_id  # or else it is "Not evaluated"
    assert ui.checks("folds", "leakage_free") == {FOLD: "SUCCEEDED"}


@pytest.mark.slow
def test_undoing_a_mistake_that_changed_no_result_turns_the_assets_green_again(ui):
    ui.update()
    undo = edit(ui, POPULAR, models("popular", dayz=1))
    with pytest.raises(UserError):
        ui.update()
    undo()
    assert ui.marks()["verdict", None] == "FAILED"
    assert "No file has changed" in ui.tick()["new_log_files"] and ui.marks() == {}


@pytest.mark.slow
def test_an_edit_that_is_undone_after_a_partial_build_does_not_pass_for_the_old_study(ui):
    ui.update()
    undo = edit(ui, POPULAR, models("popular", "item_knn"))
    build(ui.study, until="leaderboard")
    undo()
    assert "out of date" in str(caveats(Project(ui.study))) and "Something has changed" in ui.tick()["new_log_files"]


@pytest.mark.slow
def test_the_link_is_that_of_todays_server(ui, monkeypatch):
    monkeypatch.setenv(REPORT_URL, "http://127.0.0.1:3001/report.html")
    ui.update()
    monkeypatch.setenv(REPORT_URL, "http://127.0.0.1:4001/report.html")
    (defined,) = ui.definitions().resolve_assets_def("report").specs
    shown = {**defined.metadata, **ui.metadata("report")}  # the UI prefers an event's entry
    assert shown["open the report"].url == "http://127.0.0.1:4001/report.html"


@pytest.mark.slow
def test_the_decision_comes_first_as_text(ui):
    ui.update()
    (label, first), *_ = ui.metadata("verdict").items()
    assert label == "decision"
    assert [(first.text,)] == select(Project(ui.study), "SELECT sentence FROM verdict ORDER BY place LIMIT 1")
