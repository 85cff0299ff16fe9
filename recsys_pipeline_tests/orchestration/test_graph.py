"""A study's assets, run in this process as the UI would run them."""

from datetime import date, timedelta

import dagster as dg
import pytest
from dagster._core.definitions.partitions.context import partition_loading_context

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.definitions import standalone_definitions
from recsys_pipeline.orchestration.home import dagster_home
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.stages.metrics import check_denominators
from recsys_pipeline.splits import window
from recsys_pipeline.splits.protocols import PROTOCOLS
from recsys_pipeline_tests.orchestration.ui import Ui
from recsys_pipeline_tests.support import ONE_FOLD, ROOT, build, day, models, planted_log, select, write_study

LEAKY, SOUND = "2024-01-15", "2024-01-22"
TWO_FOLDS = "folds = 2\nholdout = false"


def leak_into(monkeypatch, *folds):
    def leaky(db, split, period):
        counts = window.cut(db, split, period)
        if period.fold in folds:
            db.execute("CREATE OR REPLACE VIEW past AS FROM log")
        return counts

    monkeypatch.setitem(PROTOCOLS, "window", leaky)


def test_the_definitions_load_with_one_job_and_guards_that_block(tmp_path):
    definitions = standalone_definitions(build(write_study(tmp_path, planted_log()), "log_files"))
    dg.Definitions.validate_loadable(definitions)
    assert all(spec.description for spec in definitions.resolve_all_asset_specs())
    assert [job.name for job in definitions.jobs] == ["update_study"]
    assert all(spec.blocking for spec in definitions.resolve_assets_def("folds").check_specs)
    assert (ROOT / "dagster.yaml").read_text() == (ROOT / "recsys_pipeline/orchestration/dagster.yaml").read_text()


@pytest.mark.slow
def test_before_the_log_is_read_one_run_does_everything_and_an_edit_reaches_the_leaderboard(tmp_path):
    ui = Ui(study := write_study(tmp_path, planted_log(), split=TWO_FOLDS))
    ui.materialize()
    assert (Project(study).store.root / "report.html").exists() and ui.marks() == {}

    study.write_text(study.read_text() + models("item_knn"))
    run = ui.materialize("leaderboard")
    assert select(Project(study), "SELECT variant FROM leaderboard ORDER BY rank") == [("item_knn",), ("popular",)]
    logged = [entry.user_message for entry in ui.instance.all_logs(run.run_id)]
    assert f"Built trained_variants for {SOUND}, because variants changed." in logged
    assert ("tradeoffs", None) in ui.marks()
    ui.update()
    assert ui.marks() == {}


@pytest.mark.slow
def test_a_leaky_fold_is_never_trained_on_and_what_is_withdrawn_is_not_green(tmp_path, monkeypatch):
    ui = Ui(study := write_study(tmp_path, planted_log(), split=TWO_FOLDS))
    ui.update()
    leak_into(monkeypatch, LEAKY)
    study.write_text(study.read_text().replace("[split]", "[split]\nmin_known_queries = 19"))
    with pytest.raises(UserError, match="training events are not before the cutoff"):
        ui.materialize("trained_variants", partition=LEAKY)
    assert select(Project(study), "SELECT DISTINCT fold FROM recommendations") == [(SOUND,)]
    failed = {mark for mark, status in ui.marks().items() if status == "FAILED"}
    assert {("folds", LEAKY), ("metrics", LEAKY), ("leaderboard", None), ("verdict", None), ("report", None)} <= failed
    assert not (Project(study).store.root / "report.html").exists()
    check = dg.AssetCheckKey(dg.AssetKey("folds"), "leakage_free")
    (latest,) = ui.instance.event_log_storage.get_asset_check_execution_history(check, 1)
    assert (latest.partition, latest.status.name) == (LEAKY, "FAILED") and latest.evaluation.metadata["leaks"].value > 0

    assert ui.update().success and {partition for _, partition in ui.marks()} == {LEAKY}
    assert "only 1 of 2 validation folds" in str(select(Project(study), "SELECT sentence FROM verdict"))

    with pytest.raises(UserError):
        ui.materialize("folds", partition=LEAKY)
    assert {partition for _, partition in ui.marks()} == {LEAKY}  # the verdict was made without it, and stays

    monkeypatch.setitem(PROTOCOLS, "window", window.cut)
    ui.update()
    assert ui.marks() == {} and set(ui.checks("folds", "leakage_free").values()) == {"SUCCEEDED"}


@pytest.mark.slow
def test_what_one_step_withdraws_and_builds_again_is_green(tmp_path, monkeypatch):
    ui = Ui(study := write_study(tmp_path, planted_log(), split=TWO_FOLDS))
    ui.update()
    leak_into(monkeypatch, LEAKY)
    study.write_text(study.read_text().replace("[split]", "[split]\nmin_known_queries = 19"))
    assert ui.materialize("report").success and {partition for _, partition in ui.marks()} == {LEAKY}


def test_leakage_free_fails_and_nothing_is_trained_on_that_fold(tmp_path, monkeypatch):
    leak_into(monkeypatch, LEAKY)
    ui = Ui(study := write_study(tmp_path, planted_log(), split=TWO_FOLDS))
    assert ui.materialize().success  # "Materialize all", before the log has been read
    assert ui.checks("folds", "leakage_free") == {LEAKY: "FAILED", SOUND: "SUCCEEDED"}
    store = Project(study).store
    assert store.keys("trained_variants") == [SOUND] and len(store.keys("_trials")) == 1
    assert {partition for _, partition in ui.marks()} == {LEAKY} and (store.root / "report.html").exists()
    assert "No file has changed" in ui.tick()["new_log_files"]


def partitions(study, asset):
    definition = standalone_definitions(build(study, "log_files")).resolve_assets_def(asset).partitions_def
    return definition and definition.get_partition_keys()


def test_fold_partitions_are_the_studys_own_and_those_that_a_backfill_may_add(tmp_path):
    log = planted_log(weeks=8)
    assert partitions(write_study(tmp_path, log, split="folds = 1"), "folds") == ["2024-02-12", "2024-02-19"]
    offered = "[automation]\nbackfill_from = 2020-01-01\n"
    study = write_study(tmp_path, log, split="folds = 1\nwindow_weeks = 2\nsealed = true", rest=offered)
    assert partitions(study, "folds") == ["2024-01-15", "2024-01-29", "2024-02-12"]
    assert partitions(study, "metrics") == ["2024-01-15", "2024-01-29"]
    assert partitions(write_study(tmp_path, log, split='protocol = "leave-last-out"'), "folds") is None


@pytest.mark.parametrize(
    "left, offered", [("time < '2024-01-29'", ["2024-01-15", SOUND]), ("time >= '2024-02-05'", ["2024-02-19"])]
)
def test_a_kept_fold_whose_events_are_gone_is_not_offered(tmp_path, left, offered):
    log = planted_log(weeks=8)
    for last in ("2024-01-15", "2024-02-19"):
        build(write_study(tmp_path, log, split=f"{ONE_FOLD}last_window = {last}"), "folds")
    assert partitions(write_study(tmp_path, log.query(left)), "folds") == offered


def test_the_plot_by_partition_has_the_weeks_of_an_old_log(tmp_path):
    study = build(write_study(tmp_path, planted_log(), split=TWO_FOLDS), "log_files")
    weeks = standalone_definitions(study).resolve_assets_def("metrics").partitions_def
    with partition_loading_context() as context:
        plotted = weeks.get_paginated_partition_keys(context, limit=120, ascending=False).results  # as the UI asks
    assert plotted == [SOUND, LEAKY]


def test_weekly_partitions_include_the_current_week_and_one_for_the_distant_past(tmp_path):
    monday = date.today() - timedelta(days=date.today().weekday())
    rows = [("u", "a", day(-4000)), *[("u", "b", date.today()), ("u", "c", monday - timedelta(weeks=2))] * 5]
    keys = partitions(write_study(tmp_path, [(user, item, str(time)[:10]) for user, item, time in rows]), "sessions")
    assert keys[-3:] == [str(monday - timedelta(weeks=back)) for back in (2, 1, 0)] and len(keys) < 45


def test_brackets_in_the_stores_path_do_not_hide_dagsters_settings(tmp_path):
    store = Project(write_study(tmp_path, planted_log()), tmp_path / "runs [2024]").store
    with dg.DagsterInstance.from_config(str(dagster_home(store))) as instance:
        assert not instance.telemetry_enabled
    assert (store.root / "dagster" / "history").is_dir()


def test_a_wrong_denominator_fails_its_check(tmp_path):
    project = build(write_study(tmp_path, planted_log()), until="metrics")
    table, fold = project.table("metrics", "metrics", SOUND), load_fold(Context(project), SOUND)
    assert check_denominators(table, fold).passed
    wrong = table.set_column(table.column_names.index("queries"), "queries", [[7] * len(table)])
    assert not check_denominators(wrong, fold).passed
