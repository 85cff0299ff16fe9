"""Whatever a user's model does, it gets an honest result and harms no other variant."""

import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline_tests.support import build, build_fold, fit, models, planted_log, select, write_study

SOURCE = """
import sys, time
import numpy as np
from recsys_pipeline import Config, Recommender

class Settings(Config):
    does: str = "nothing"

class Unruly(Recommender):
    Config = Settings

    def memory(self, size):
        return sys.exit() if self.config.does == "exit_early" else 0

    def fit(self, train):
        does, liked = self.config.does, train.positives
        if does == "exit":
            sys.exit()
        if does == "hang":
            time.sleep(3600)
        if does != "scale_in_place":
            liked = liked.copy()
        liked.data *= 1 + liked.indices % 5 * 9
        self.together = (liked.T @ liked).toarray()
        if does == "scale_in_place":
            train.popularity[:] = 0

    def score(self, queries):
        does, scores = self.config.does, queries.positives @ self.together
        if does == "scale_in_place":
            queries.positives.data[:] = 0
            queries.seen.indices[:] = 0
        if does == "nan":
            scores[:] = np.nan
        if does == "some_nan":
            scores[:, 0] = np.nan
        if does == "silent":
            scores[:] = -np.inf
        return 1.7e9 + scores.astype(float) / 1024 if does == "timestamps" else scores
"""
DEEDS = ["scale_in_place", "nothing", "timestamps", "exit", "exit_early", "nan", "some_nan", "silent"]
ONE_WORKER = "[compute]\nworkers = 1\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unruly")
    (folder / "unruly.py").write_text(SOURCE)
    entries = ONE_WORKER + models("unruly:Unruly", does=DEEDS) + models("ease")
    return build(write_study(folder, planted_log(), rest=entries), "recommendations")


def lists_of(project, variant):
    return select(project, f"SELECT item_id FROM recommendations WHERE variant = '{variant}' ORDER BY query_id, rank")


def reason_of(project, deed):
    return select(project, f"SELECT reason FROM trials WHERE variant = 'unruly:Unruly-does={deed}'")[0][0]


@pytest.mark.parametrize("deed", ["scale_in_place", "timestamps"])
def test_it_gets_the_lists_of_its_tidy_twin(project, deed):
    assert lists_of(project, f"unruly:Unruly-does={deed}") == lists_of(project, "unruly:Unruly") != []


def test_a_later_variant_in_the_same_worker_is_unharmed(project, tmp_path):
    fold = build_fold(tmp_path, planted_log())
    queries = fold.queries["catalogue"]
    scores = fit(fold, "ease").score(queries) - 1e9 * queries.seen.toarray()
    stored = "SELECT score FROM recommendations WHERE variant = 'ease' AND rank = 1 ORDER BY query_id"
    assert [score for (score,) in select(project, stored)] == pytest.approx(scores.max(axis=1), rel=1e-4)


def test_exiting_and_nothing_but_nan_are_failures(project):
    assert "called sys.exit()" in reason_of(project, "exit")
    assert "memory() raised SystemExit" in reason_of(project, "exit_early")
    assert "NaN for every item" in reason_of(project, "nan")


def test_some_nan_and_nothing_but_fallback_are_warned_of(project):
    warnings = "\n".join(project.warnings())
    assert "some_nan: some scores are NaN" in warnings
    assert "silent: no query got an item that the model chose" in warnings


@pytest.mark.slow
def test_a_model_that_hangs_is_stopped_and_the_rest_go_on(project, tmp_path):
    (tmp_path / "unruly.py").write_text(SOURCE)
    entries = ONE_WORKER + 'time_limit = "5 seconds"\n' + models("unruly:Unruly", does=["hang", "nothing"])
    limited = build(write_study(tmp_path, planted_log(), rest=entries), "recommendations")
    assert "stopped after 5 seconds" in reason_of(limited, "hang")
    assert lists_of(limited, "unruly:Unruly") == lists_of(project, "unruly:Unruly")


def test_exiting_on_import_is_a_mistake_and_no_success(tmp_path):
    (tmp_path / "script.py").write_text("import sys\nsys.exit()")
    with pytest.raises(UserError, match="cannot import 'script:Model'"):
        build(write_study(tmp_path, planted_log(), rest=models("script:Model")))
