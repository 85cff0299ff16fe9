"""After a change of a file that a user's code reads, no old result stands, whether or not the study names the file."""

import os
import shutil
import sqlite3
import threading

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline import open_study
from recsys_pipeline.api.launch import check_export, export
from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.opened import noticing
from recsys_pipeline.pipeline.caveats import caveats
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.watching import watched_versions
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline.sweep.grids import study_variants
from recsys_pipeline.sweep.search import model_versions
from recsys_pipeline.user_code import load
from recsys_pipeline_tests.support import POPULAR, build, models, planted_log, select, write_study

CODE = """
from pathlib import Path
import numpy as np, pyarrow.csv
from recsys_pipeline import Config, GainMetric, Recommender

HERE = Path(__file__).parent

class Signed(Recommender):
    def fit(self, train):
        self.together = (train.positives.T @ train.positives).toarray() * self.sign()

    def score(self, queries):
        return queries.positives @ self.together

    def state(self):
        return {"together": self.together}

    def restore(self, train, state):
        self.together = state["together"]

class Opening(Signed):
    def sign(self):
        return int((HERE / "side" / "sign.txt").read_text())

class FromC(Signed):
    def sign(self):
        return pyarrow.csv.read_csv(HERE / "side" / "sign.txt", pyarrow.csv.ReadOptions(column_names=["n"]))[0][0].as_py()

class Listing(Config):
    files: str = ""

class WithParameter(Opening):
    Config = Listing

class Scaled(GainMetric):
    def gain(self, items):
        return np.full(len(items), 2 + int((HERE / "side" / "sign.txt").read_text()))
"""
AT_IMPORT = """
from side_code import HERE, Signed

SIGN = int((HERE / "side" / "sign.txt").read_text())

class Early(Signed):
    def sign(self):
        return SIGN
"""
TWO_FOLDS = "folds = 2\nholdout = false"
ENTRIES = {
    "named": models("side_code:FromC", files=["side"]),
    "noticed": models("side_code:Opening"),
    "noticed at import": models("side_import:Early"),
}


def shop(folder, entries):
    study = write_study(folder, planted_log(), split=TWO_FOLDS, rest="[compute]\nworkers = 1\n" + POPULAR + entries)
    (folder / "side_code.py").write_text(CODE)
    (folder / "side_import.py").write_text(AT_IMPORT)
    (folder / "side").mkdir()
    set_sign(folder, "+1")
    return study


def set_sign(folder, sign):
    (folder / "side" / "sign.txt").write_text(sign.lstrip("+") + "\n")


def board(project):
    return select(project, "SELECT variant, value FROM leaderboard ORDER BY variant")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ENTRIES)
def test_a_changed_file_refits_its_model_and_what_is_made_from_it(tmp_path, kind):
    study = shop(tmp_path, ENTRIES[kind] + 'name = "own"\n' + models("blend", variants=["own", "popular"]))
    token = watched_versions(Project(study), for_a_run=True)
    before = board(first := build(study, "decisions"))
    assert kind == "named" or watched_versions(first) == token  # so the sensor starts no second run
    with pytest.raises(UserError, match="the study reads"):
        (tmp_path / "lists.csv").symlink_to(tmp_path / "side" / "sign.txt")
        check_export(first, str(tmp_path / "lists.csv"))

    set_sign(tmp_path, "+1")
    assert trial_counts(build(study, "decisions"))["fitted"] == 0
    set_sign(tmp_path, "-1")
    assert watched_versions(Project(study)) != token
    edited = build(study, "decisions")
    assert trial_counts(edited) == {"fitted": 4, "reused": 2, "failed": 0}
    assert before != board(edited) == board(build(study, "leaderboard", tmp_path / "fresh"))
    assert select(edited, "SELECT cause FROM decisions") == [("the first run",), ("a model's code",)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ENTRIES)
def test_no_stored_fit_on_the_whole_log_outlives_the_file(tmp_path, kind):
    study = shop(tmp_path, ENTRIES[kind] + 'name = "own"\n')

    def exported():
        with Project(study) as project:
            export(project, str(tmp_path / "lists.parquet"), ["own"], 1, False)
        return pd.read_parquet(tmp_path / "lists.parquet").query("user_id == 'u0'").item_id.item()

    def recommended():
        return open_study(study).model("own").recommend(["u0"], k=1).item_id.item()

    for sign, ways in (("+1", [exported]), ("-1", [recommended, exported]), ("+1", [exported, recommended])):
        set_sign(tmp_path, sign)
        assert [way().startswith("g0") for way in ways] == [sign == "+1"] * len(ways)


@pytest.mark.slow
def test_a_copy_of_the_study_goes_by_its_own_files(tmp_path):
    before = board(build(shop(tmp_path / "first", ENTRIES["noticed"]), "leaderboard"))
    shutil.copytree(tmp_path / "first", tmp_path / "copy")
    set_sign(tmp_path / "copy", "-1")
    assert board(build(tmp_path / "copy" / "study.toml", "leaderboard")) != before


@pytest.mark.slow
def test_a_metric_is_computed_again_and_online_results_want_a_models_file_named(tmp_path):
    keys = '[evaluation]\nmetrics = "side_code:Scaled"\nobjective = { metric = "scaled" }\n[online]\npath = "ab.csv"\n'
    study = shop(tmp_path, keys)
    (before,) = board(build(study, "leaderboard"))
    set_sign(tmp_path, "-1")
    assert board(build(study, "leaderboard")) == [("popular", pytest.approx(before[1] / 3))]
    for more, is_warned in ((ENTRIES["noticed"], True), ('files = "side/*.txt"', False)):
        study.write_text(study.read_text() + more)
        assert ("A model of yours reads sign.txt" in str(build(study, "trained_variants").warnings())) == is_warned


@pytest.mark.slow
def test_a_reader_is_told_of_the_change_even_beside_a_variant_that_failed(tmp_path):
    study = shop(tmp_path, models("side_code:Opening", "side_code:Signed"))
    assert trial_counts(project := build(study))["failed"] == 2 and not caveats(project)
    set_sign(tmp_path, "-1")
    assert "sign.txt, which a model or a metric has opened, changed" in str(caveats(Project(study)))


def test_named_files_are_no_axis_and_no_part_of_the_id_but_of_the_version(tmp_path):
    ranged = '[[models]]\nfamily = "side_code:FromC"\nfiles = ["side", "log.csv"]\nseed = { low = 5, high = 9 }\n'
    entries = models("side_code:FromC", files=["side", "side/*.txt"], popularity_penalty=[0, 1]) + ranged
    study = shop(tmp_path / "first", entries)
    before = model_versions(Project(study).study)
    spelled = ["", "-popularity_penalty=1", "-seed=5", "-seed=9"]
    assert list(before) == ["popular", *(f"side_code:FromC{end}" for end in spelled)]
    shutil.copytree(tmp_path / "first", tmp_path / "moved")
    assert model_versions(Project(tmp_path / "moved" / "study.toml").study) == before
    (tmp_path / "first" / "side" / "more.bin").write_bytes(b"1")
    after = model_versions(Project(study).study)
    assert [name for name in before if before[name] == after[name]] == ["popular"]


def test_a_class_with_a_parameter_named_files_keeps_it(tmp_path):
    study = shop(tmp_path, models("side_code:WithParameter", files=["a", "b"]))
    assert [variant.params.get("files") for variant in study_variants(Project(study).study)] == [None, "a", "b"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (models("side_code:FromC", files=["absent.npy"]), r"FromC: files: there is no file at .*absent\.npy"),
        (models("side_code:FromC", files=[3]), "files must be paths"),
        (models("ease", files=["side"]), "`files` has no effect"),
    ],
)
def test_mistakes_in_files_are_named(tmp_path, entry, message):
    with pytest.raises(UserError, match=rf"study\.toml: \[\[models\]\] .*{message}"):
        build(shop(tmp_path, entry))


def test_code_that_shares_a_module_is_loaded_again_once(tmp_path):
    Project(shop(tmp_path, ""))  # which puts its folder on the path

    def classes():
        return [load(place) for place in ("side_import:Early", "side_code:Opening")]

    before = classes()
    assert classes() == before
    set_sign(tmp_path, "-1")
    after = classes()
    assert classes() == after != before and after[0].sign(None) == -1


def test_what_is_read_is_noticed_and_scratch_files_are_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("vectors.npy", [1])
    for name in ("table.csv", "counter", "replaced", "in a thread"):
        (tmp_path / name).write_text("a\n1\n")
    sqlite3.connect("shop.db").execute("CREATE TABLE t (a)").connection.close()
    with noticing(all_threads=True) as opened:
        np.load("vectors.npy"), pd.read_csv("table.csv"), sqlite3.connect("shop.db").close()
        with pytest.raises(FileNotFoundError):
            (tmp_path / "optional").read_text()
        (thread := threading.Thread(target=(tmp_path / "in a thread").read_text)).start()
        thread.join()
        (tmp_path / "counter").write_text((tmp_path / "counter").read_text() + "1")
        (tmp_path / "scratch").write_text((tmp_path / "replaced").read_text())
        os.replace("scratch", "replaced")
    found = {os.path.basename(path): digest is not None for path, digest in opened.items()}
    assert found == dict.fromkeys(["vectors.npy", "table.csv", "shop.db", "in a thread"], True) | {"optional": False}
