import time

import dagster as dg
import pytest

from recsys_pipeline.orchestration import liveness, sensors
from recsys_pipeline.orchestration.assets import MISTAKE
from recsys_pipeline.orchestration.definitions import standalone_definitions
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.watching import note_seen, watched_versions
from recsys_pipeline_tests.support import POPULAR, models, planted_log, write_study

Status = dg.DagsterRunStatus
MODEL = "from recsys_pipeline.models.popular import Popular\nclass Watched(Popular):\n    pass\n"


@pytest.fixture
def instance():
    return dg.DagsterInstance.ephemeral()


@pytest.fixture
def tick(tmp_path, instance, monkeypatch):
    """The sensor's answer at a given second: "run", or why not."""
    (tmp_path / "watched_model.py").write_text(MODEL)
    study = write_study(tmp_path, planted_log(), rest=POPULAR + models("watched_model:Watched"))
    sensor = standalone_definitions(Project(study)).resolve_sensor_def("new_log_files")
    context = dg.build_sensor_context(instance)

    def answer(second):
        monkeypatch.setattr(sensors, "now", lambda: second)
        return getattr(sensor(context), "skip_message", "run")

    return answer


def test_the_sensor_waits_for_a_file_that_is_being_written_and_starts_one_run(tmp_path, tick, instance):
    assert "Waiting" in tick(0)
    with (tmp_path / "log.csv").open("a") as log:
        log.write("u1,g1")
    assert [tick(second) == "run" for second in (61, 100, 122)] == [False, False, True]
    instance.add_run(dg.DagsterRun("update_study", status=Status.STARTED))
    assert "Waiting for a run" in tick(200)


@pytest.mark.parametrize("file, added", [("study.toml", models("ease")), ("watched_model.py", "# edited\n")])
def test_an_edit_of_the_study_or_of_its_own_model_starts_a_run(tmp_path, tick, file, added):
    project = Project(tmp_path / "study.toml")
    note_seen(project, watched_versions(project))
    assert "No file has changed" in tick(0)
    (tmp_path / file).write_text((tmp_path / file).read_text() + added)
    assert "Waiting" in tick(1) and tick(62) == "run"


@pytest.mark.parametrize(
    "status, tags, runs, said",
    [
        (Status.FAILURE, {}, 3, "did not finish in 3 tries"),
        (Status.FAILURE, {MISTAKE: "no such column."}, 1, "failed: no such column"),
        (Status.CANCELED, {}, 1, "was cancelled"),
    ],
)
def test_after_an_update_that_did_not_finish_the_sensor_tries_again_or_says_why_not(
    tick, instance, status, tags, runs, said
):
    tick(0)
    for attempt in range(runs):
        assert tick(100 + attempt) == "run"
        instance.add_run(dg.DagsterRun("update_study", status=status, tags=tags))
    assert "out of date" in tick(200) and said in tick(201)


def test_runs_whose_process_is_gone_are_closed(instance, monkeypatch):
    alive = liveness.process_tag()
    dead = {liveness.PROCESS: alive[liveness.PROCESS].rpartition(":")[0] + ":99999999"}
    later = time.time() + liveness.SILENT_SECONDS + 1
    elsewhere = {liveness.PROCESS: "an-old-hostname:7"}
    given = [(Status.STARTED, dead), (Status.STARTED, elsewhere), (Status.STARTING, {}), (Status.CANCELING, {})]
    given.append((Status.STARTED, elsewhere | {liveness.HEARTBEAT: str(int(later))}))
    runs = [instance.add_run(dg.DagsterRun("job", status=status, tags=tags)) for status, tags in given]

    def statuses():
        liveness.close_abandoned_runs(instance)
        return [instance.get_run_by_id(run.run_id).status.name for run in runs]

    assert statuses() == ["FAILURE", "STARTED", "STARTING", "CANCELING", "STARTED"]
    monkeypatch.setattr(liveness, "now", lambda: later)
    assert statuses() == ["FAILURE", "FAILURE", "FAILURE", "CANCELED", "STARTED"]
