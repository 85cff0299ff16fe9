import dagster as dg
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.graph import build_definitions
from recsys_pipeline.orchestration.home import dagster_home
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.orchestration.runs import QUIET
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.metrics import check_denominators
from recsys_pipeline.splits import window
from recsys_pipeline.splits.protocols import PROTOCOLS
from recsys_pipeline_tests.support import ROOT, build, planted_log, select, write_study

LEAKY, SOUND = "2024-01-15", "2024-01-22"


def test_the_definitions_load_with_a_description_for_every_asset(tmp_path):
    definitions = build_definitions(Project(write_study(tmp_path, planted_log())))
    dg.Definitions.validate_loadable(definitions)
    assert all(spec.description for spec in definitions.resolve_all_asset_specs())
    assert (ROOT / "dagster.yaml").read_text() == (ROOT / "recsys_pipeline/orchestration/dagster.yaml").read_text()


def test_a_leaky_fold_is_never_trained_on(tmp_path, monkeypatch):
    honest = window.cut

    def leaky(db, split, period):
        counts = honest(db, split, period)
        if period.fold == LEAKY:
            db.execute(f"CREATE OR REPLACE VIEW past AS FROM log WHERE time < '{LEAKY}'::DATE + 1")
        return counts

    monkeypatch.setitem(PROTOCOLS, "window", leaky)
    with Project(write_study(tmp_path, planted_log(), split="folds = 2\nholdout = false")) as project:
        (failure,) = run_study(project)
        assert "training events are not before the cutoff" in str(failure)
        assert select(project, "SELECT DISTINCT fold FROM recommendations") == [(SOUND,)]

        job = build_definitions(project, shared=True).resolve_implicit_global_asset_job_def()
        with dg.DagsterInstance.from_config(str(dagster_home(project.store))) as instance:
            with pytest.raises(UserError, match=f"folds for {LEAKY} is missing or failed its checks"):
                job.execute_in_process(QUIET, instance, LEAKY, asset_selection=[dg.AssetKey("trained_variants")])
            key = dg.AssetCheckKey(dg.AssetKey("folds"), "leakage_free")
            history = instance.event_log_storage.get_asset_check_execution_history(key, 10)
            assert {run.partition: run.status.name for run in history} == {LEAKY: "FAILED", SOUND: "SUCCEEDED"}
        assert len(project.fitted) == 1
        with pytest.raises(UserError):
            load_fold(Context(project), LEAKY)


def test_a_wrong_denominator_fails_its_check(tmp_path):
    project = build(write_study(tmp_path, planted_log()), until="metrics")
    table, fold = project.table("metrics", "metrics", SOUND), load_fold(Context(project), SOUND)
    assert check_denominators(table, fold).passed
    wrong = table.set_column(table.column_names.index("queries"), "queries", [[7] * len(table)])
    assert not check_denominators(wrong, fold).passed
