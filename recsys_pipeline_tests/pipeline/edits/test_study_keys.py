"""After an edit of any key, a store holds what a fresh one would. A new key needs a case in one of `cases_*.py`."""

import shutil
from contextlib import nullcontext
from typing import get_args

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.pipeline.engine.planner import Planner
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.graph import GRAPH
from recsys_pipeline.pipeline.stages import replay as replay_stage
from recsys_pipeline.pipeline.stages import tracking
from recsys_pipeline.serving import replay
from recsys_pipeline.store.tables import read_table
from recsys_pipeline.study.compute import Compute
from recsys_pipeline.study.section import Section
from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.pool import LocalPool
from recsys_pipeline_tests.pipeline.edits import (
    cases_models,
    cases_online,
    cases_serving,
    cases_sources,
    cases_splits,
    cases_verdict,
)
from recsys_pipeline_tests.pipeline.edits.world import BASE, toml, write_files

CASES = cases_sources.CASES | cases_splits.CASES | cases_verdict.CASES | cases_models.CASES | cases_serving.CASES
QUICK = {"log.path", "split.folds", "evaluation.k"}  # one key each for reading, cutting and judging
CASES |= cases_online.CASES
CLOCKED = {"beam": "seconds", "seal_log": "time"}  # columns that differ from run to run


def sections_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [section for part in get_args(annotation) for section in sections_in(part)]


def keys_of(section, prefix=""):
    for name, field in section.model_fields.items():
        if inner := sections_in(field.annotation):
            yield from keys_of(inner[0], f"{prefix}{name}.")
        else:
            yield prefix + name


class World:
    def __init__(self, folder):
        self.folder, self.pool, self._outcomes = folder, LocalPool(Compute(workers=1)), {}
        write_files(folder)

    def run(self, keys, store, with_report=False):
        """All that a user can see afterwards: each table's content and the warnings, or else the error."""
        (self.folder / "study.toml").write_text(toml(keys))
        project = Project(self.folder / "study.toml", store)
        project._pool = self.pool  # starting workers would take most of each case's time
        try:
            if failures := Planner(project, GRAPH, skip=[] if with_report else ["report"]).update():
                raise failures[0]
        except UserError as error:
            return {"error": str(error)}
        tables = project.table_files()
        tables.pop("decisions", None)  # it tells of the edit, which a fresh store has not seen
        for table in set(CLOCKED) & set(tables):
            tables[table] = read_table([*map(project.store.path, tables[table])]).drop_columns(CLOCKED[table])
        return tables | {"warnings": project.warnings(), "report": with_report and project.require("report").blobs}

    def fresh(self, keys, with_report=False):
        """A store that has seen no other study, and its outcome."""
        store = self.folder / "stores" / fingerprint(keys, with_report)
        if store not in self._outcomes:
            self._outcomes[store] = self.run(keys, store, with_report)
        return store, self._outcomes[store]

    def compare(self, before, after, scratch, with_report=False):
        store, earlier = self.fresh(before, with_report)
        assert "error" not in earlier
        shutil.copytree(store, scratch / "store")
        for record in ("_decisions", "decisions"):  # or else the report would tell of the edit too
            shutil.rmtree(scratch / "store" / "manifests" / record, ignore_errors=True)
        edited = self.run(after, scratch / "store", with_report)
        assert edited == self.fresh(after, with_report)[1]
        return earlier, edited


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    made = World(tmp_path_factory.mktemp("world"))
    yield made
    made.pool.close()


@pytest.fixture(autouse=True)
def steady_server(monkeypatch):
    """A real server's latency differs from run to run. This one takes 1 ms, and fails every request."""
    monkeypatch.setattr(replay_stage, "_running_server", lambda *_: nullcontext(""))
    monkeypatch.setattr(replay, "_client", lambda _, numbers, *rest: [(1.0, True, True, False, False)] * len(numbers))


@pytest.fixture(autouse=True)
def databases(world, monkeypatch):
    monkeypatch.setattr(tracking, "log_outcome", lambda *_: "a run")  # a real MLflow store takes seconds to make
    for name in ("first", "other"):
        monkeypatch.setenv(f"{name.upper()}_DATABASE", f"sqlite:///{world.folder}/{name}.db")


def test_every_key_has_a_case():
    assert sorted(keys_of(Study)) == sorted(CASES)


@pytest.mark.parametrize("key", [pytest.param(key, marks=() if key in QUICK else pytest.mark.slow) for key in CASES])
def test_an_edited_store_equals_a_fresh_one(world, tmp_path, key):
    edit = CASES[key]
    before = BASE | edit.given
    earlier, edited = world.compare(before, before | {key: edit.value}, tmp_path, edit.with_report)
    assert (earlier == edited) == bool(edit.no_effect)


@pytest.mark.slow
def test_a_validation_fold_that_becomes_the_holdout_leaves_the_leaderboard(world, tmp_path):
    earlier, edited = world.compare(BASE | {"split.folds": 2}, BASE | {"split.holdout": True}, tmp_path)
    assert earlier["leaderboard"] != edited["leaderboard"]
