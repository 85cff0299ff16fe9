import subprocess
import sys
import time

import dagster as dg
import duckdb
import pytest

from recsys_pipeline.orchestration import liveness, sensors
from recsys_pipeline.orchestration.assets import MISTAKE
from recsys_pipeline.orchestration.definitions import standalone_definitions
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.engine import duckdb_watching
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import forget_seen, note_seen, watched_versions
from recsys_pipeline_tests.orchestration.ui import Ui
from recsys_pipeline_tests.support import POPULAR, models, planted_log, running, write_study

Status = dg.DagsterRunStatus
MODEL = "from recsys_pipeline.models.families.popular import Popular\nclass Watched(Popular):\n    pass\n"
WRITER = """import duckdb, sys
db = duckdb.connect(sys.argv[1])
print("opened", flush=True)
sys.stdin.readline()
db.execute("INSERT INTO stored FROM stored LIMIT 1")
print("written", flush=True)
sys.stdin.read()
"""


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


def test_a_log_that_is_never_still_gets_an_update_every_ten_minutes(tmp_path, tick):
    started = []
    for minute in range(23):
        with (tmp_path / "log.csv").open("a") as log:
            log.write(f"u1,g1-00,2024-01-28 10:{minute:02}:00\n")
        started += [minute] if tick(60 * minute) == "run" else []
    assert started == [10, 21]


def duckdb_study(folder, definitions, query="FROM events"):
    """Its DuckDB file has the table `stored`, and `parts` beside it has the same rows."""
    (folder / "parts").mkdir()
    planted_log().to_parquet(folder / "parts/1.parquet")
    with duckdb.connect(folder / "shop.duckdb") as db:
        db.from_df(planted_log()).create("stored")
        db.execute(definitions.format(folder=folder))
    study = write_study(folder, [], rest=POPULAR)
    study.write_text(study.read_text().replace('"log.csv"', f'"shop.duckdb"\nquery = "{query}"'))
    return study


@pytest.mark.parametrize("query", ["FROM stored", "FROM stored WHERE time < now()"])
def test_a_tick_leaves_a_duckdb_file_to_its_writer_and_sees_its_new_rows(tmp_path, instance, monkeypatch, query):
    study = duckdb_study(tmp_path, "", query)
    note_seen(Project(study), watched_versions(Project(study), for_a_run=True))
    sensor = standalone_definitions(Project(study)).resolve_sensor_def("new_log_files")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running(sys.executable, "-c", WRITER, tmp_path / "shop.duckdb", **pipes) as writer:
        assert writer.stdout.readline()  # whoever opens the file now is refused, and would have locked the writer out
        assert "No file has changed" in sensor(dg.build_sensor_context(instance)).skip_message
        writer.stdin.write(b"\n")
        writer.stdin.flush()
        assert writer.stdout.readline()
        monkeypatch.setattr(duckdb_watching, "now", lambda: time.time() + 3600)
        assert "Something has changed" in sensor(dg.build_sensor_context(instance)).skip_message


@pytest.mark.parametrize("update", [lambda study: Ui(study).update(), lambda study: run_study(Project(study))])
@pytest.mark.slow
def test_a_new_file_under_a_duckdb_view_marks_the_study_and_one_update_mends_it(tmp_path, update):
    ui = Ui(study := duckdb_study(tmp_path, "CREATE VIEW events AS FROM '{folder}/parts/*.parquet'"))
    update(study)
    assert "No file has changed" in ui.tick()["new_log_files"] and ui.marks() == {}
    planted_log().assign(user_id=lambda log: "new" + log.user_id).to_parquet(tmp_path / "parts/2.parquet")
    assert "Something has changed" in ui.tick()["new_log_files"] and ui.marks()["verdict", None] == "UNSYNCED"
    update(study)
    assert "No file has changed" in ui.tick()["new_log_files"] and ui.marks() == {}


def test_a_query_whose_files_cannot_be_known_is_run_every_ten_minutes(tmp_path, monkeypatch):
    study = duckdb_study(tmp_path, "CREATE VIEW events AS FROM read_parquet('{folder}/parts/' || '*.parquet')")

    def versions(second, for_a_run=False):
        monkeypatch.setattr(duckdb_watching, "now", lambda: second)
        return watched_versions(Project(study), for_a_run)

    seen = versions(0, for_a_run=True)
    assert versions(600) == seen
    planted_log().to_parquet(tmp_path / "parts/2.parquet")
    assert versions(1199) == seen != versions(1200) == versions(1201) == versions(1202, for_a_run=True)


def test_the_online_sensor_alone_carries_on_after_an_update_that_failed(tmp_path, instance, monkeypatch):
    study = write_study(tmp_path, planted_log(), rest=f'{POPULAR}[online]\npath = "online.csv"\n')
    note_seen(project := Project(study), watched_versions(project))
    sensor = standalone_definitions(project).resolve_sensor_def("new_online_results")
    context = dg.build_sensor_context(instance)
    for second, text in ((0, "a mistake"), (100, "mended again")):
        (tmp_path / "online.csv").write_text(text)
        for waited, answer in ((0, dg.SkipReason), (61, dg.RunRequest)):
            monkeypatch.setattr(sensors, "now", lambda moment=second + waited: moment)
            assert isinstance(sensor(context), answer)
        forget_seen(project)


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


def test_a_tick_fails_without_the_text_of_an_unforeseen_error(tick, monkeypatch):
    monkeypatch.setattr("recsys_pipeline.orchestration.status.watched_versions", lambda project: {}["ann"])
    with pytest.raises(Exception, match=r"KeyError: \[hidden\]") as raised:
        tick(0)
    assert raised.value.__context__ is None  # Dagster would record it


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
