"""Marked ids and cells are planted, and then looked for."""

import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from recsys_pipeline.cli.main import app
from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.erasure import erase_users
from recsys_pipeline.pipeline.results.launches import load_launch
from recsys_pipeline.privacy import without_cells
from recsys_pipeline.splits import protocols
from recsys_pipeline_tests.support import build, day, frame, models, planted_log, write_study

MARK = "zqx"
LEAVER = f"{MARK}-leaver"
EXPERIMENT = """[[experiments]]
name = "spring"
arms = { popular = 0.5, item_knn = 0.5 }
design = "interleaved"
start = 2024-01-29
"""


def files_with(text, folder):
    """Parquet is compressed, so its rows are searched, and not its bytes."""

    def content(path):
        return str(pq.ParquetFile(path).read().to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()

    paths = [path for path in folder.rglob("*") if path.is_file()]
    assert paths
    return [path.relative_to(folder).as_posix() for path in paths if text.encode() in content(path).lower()]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    "message",
    [
        f"The user '{MARK}' has 9% of the log's events. Add missing = {{ user = [\"{MARK}\"] }} to [log].",
        f"They are spelled as \"o'{MARK}\" and 'O{MARK}'.",
        f"1 of 9 rows were rejected, first log.csv line 3: two\nlines {MARK} is no time.",
        f"log.csv: there is no column 'user'. Choose from: {MARK}, 17.",
        f"log.csv: Conversion Error: Could not convert string '{MARK}' to INT32",
        f"mine failed: KeyError: '{MARK}'",
    ],
)
def test_a_message_loses_its_cells(message):
    assert MARK not in without_cells(message)


def test_a_message_keeps_its_names():
    message = "The log's file has no column 'usre'. Did you mean 'user'? Users' rules need sweep = \"rules\"."
    assert without_cells(message) == message


@pytest.mark.slow
def test_no_id_or_cell_reaches_the_report_or_dagster(tmp_path):
    log = planted_log().assign(user_id=lambda rows: MARK + rows.user_id)
    log.loc[::12, "user_id"] = f"{MARK}-bot"
    log.loc[1, "user_id"] = log.user_id[2].upper()
    log = pd.concat([log, pd.DataFrame([(f"{MARK}u1", "g0-01", f"{MARK}@example.org")], columns=log.columns)])
    users = '[users]\npath = "users.csv"\ncolumns = { user = "id" }\n'
    study = write_study(tmp_path, log, rest=users + models("popular", "item_knn"))
    (tmp_path / "users.csv").write_text(f"id\n{MARK}-stranger\n")
    with Project(study) as project:
        assert run_study(project) == []
    store = project.store.root
    assert sum(MARK in warning for warning in project.warnings()) >= 4 and MARK in str(frame(project, "FROM rejected"))
    assert MARK in (store / "inspector.html").read_text()
    page = (store / "report.html").read_text()
    assert MARK + "u" not in page and MARK + "-" not in page and MARK + "@" not in page and "line 1202" in page

    study.write_text(study.read_text().replace("[split]", "max_rejected_share = 0\n[split]"))
    with Project(study) as project, pytest.raises(UserError, match=f"{MARK}@example.org"):
        run_study(project)
    study.write_text(study.read_text().replace("[split]", 'where = "user_id::INT > 0"\n[split]'))
    with Project(study) as project, pytest.raises(UserError, match=MARK):
        run_study(project)
    assert files_with("were rejected", store / "dagster") and files_with("could not convert", store / "dagster")
    assert files_with(MARK, store / "dagster") == []


@pytest.mark.slow
def test_an_unforeseen_error_reaches_the_terminal_whole_and_dagster_without_its_text(tmp_path, monkeypatch):
    def cut(*arguments):
        raise RuntimeError(f"user {LEAVER} has no row") from KeyError(LEAVER)

    monkeypatch.setitem(protocols.PROTOCOLS, "window", cut)
    with Project(write_study(tmp_path, planted_log())) as project, pytest.raises(RuntimeError, match=MARK) as raised:
        run_study(project)
    history = project.store.root / "dagster"
    assert isinstance(raised.value.__cause__, KeyError)
    assert files_with("runtimeerror: [hidden]", history) and files_with(", in cut", history)
    assert files_with(MARK, history) == []


@pytest.mark.slow
def test_an_erased_user_is_nowhere_in_the_store_and_the_experiment_goes_on(tmp_path):
    log = planted_log().replace({"user_id": {"u7": LEAVER}})
    study = write_study(tmp_path, log[log.time < day(21)], rest=models("popular", "item_knn") + EXPERIMENT)
    build(study)
    log.to_csv(tmp_path / "log.csv", index=False)
    project = build(study)
    command("export", study, "--experiment", "spring", "--output", tmp_path / "lists.parquet")
    store, experiment = project.store, project.study.experiments[0]
    before = load_launch(Context(project), experiment)
    with pytest.raises(UserError, match=r"still has such a user, in .*events"):
        erase_users(project, ["u8"])

    log[log.user_id != LEAVER].to_csv(tmp_path / "log.csv", index=False)
    command("run", study)
    command("clean", study, "--history")
    assert {name.split("/")[1] for name in files_with(LEAVER, store.root)} == {"drafts"}
    assert command("clean", study, "--erase", LEAVER).exit_code == 0
    assert files_with(LEAVER, store.root) == []
    after = load_launch(Context(project), experiment)
    (draft,) = after.drafts.values()
    assert (after.assignment, after.versions) == (before.assignment, before.versions)
    assert len(pq.read_table(store.path(draft))["user_id"].unique()) == 118
