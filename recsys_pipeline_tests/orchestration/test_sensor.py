import dagster as dg

from recsys_pipeline.orchestration import automation
from recsys_pipeline.orchestration.home import PROCESS, close_abandoned_runs, process_tag
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline_tests.support import planted_log, write_study


def test_the_sensor_waits_for_a_file_that_is_being_written_and_starts_one_run(tmp_path, monkeypatch):
    definitions = automation.with_automation(Project(write_study(tmp_path, planted_log())))
    dg.Definitions.validate_loadable(definitions)
    context = dg.build_sensor_context(dg.DagsterInstance.ephemeral())

    def tick(second):
        monkeypatch.setattr(automation, "now", lambda: second)
        return isinstance(definitions.resolve_sensor_def("new_log_files")(context), dg.RunRequest)

    assert not tick(0)
    with (tmp_path / "log.csv").open("a") as log:
        log.write("u1,g1")
    assert [tick(second) for second in (61, 100, 122, 200)] == [False, False, True, False]


def test_the_run_of_a_killed_process_is_closed():
    instance = dg.DagsterInstance.ephemeral()
    alive = process_tag()
    dead = {PROCESS: alive[PROCESS].rpartition(":")[0] + ":99999999"}
    runs = [
        instance.add_run(dg.DagsterRun("job", status=dg.DagsterRunStatus.STARTED, tags=own)) for own in (alive, dead)
    ]
    close_abandoned_runs(instance)
    assert [instance.get_run_by_id(run.run_id).status.name for run in runs] == ["STARTED", "FAILURE"]
