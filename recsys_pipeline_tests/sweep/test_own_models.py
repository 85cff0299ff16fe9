import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline_tests.support import ONE_FOLD, POPULAR, build, day, models, planted_log, select, write_study

FLAT = """
import os
import numpy as np
from recsys_pipeline import Config, Recommender

class Settings(Config):
    dies: bool = False

class Flat(Recommender):
    Config = Settings
    needs_positives = False

    def fit(self, train):
        if self.config.dies:
            os._exit(1)

    def score(self, queries):
        return np.ones((len(queries), queries.train.n_items))
"""


def test_a_class_that_scores_all_alike_gets_chance_and_a_dead_worker_fails_one_trial(tmp_path):
    rows = [(f"u{n}", f"i{n}", day(13)) for n in range(100)] + [("other", f"i{n}", day(0)) for n in range(100)]
    rows += [(f"u{n}", None, day(0)) for n in range(100)] + [(f"u{n}", "zz", day(0)) for n in range(100)]
    (tmp_path / "flat_model.py").write_text(FLAT)
    project = build(write_study(tmp_path, rows, rest=models("flat_model:Flat", dies=[True, False])), "metrics")
    assert select(project, "SELECT value FROM metrics WHERE metric = 'hit_rate' AND k = 10 AND view = 'full'") == [
        (0.1,)
    ]
    assert "worker process died" in select(project, "SELECT reason FROM trials WHERE status = 'failed'")[0][0]


def test_a_class_that_cannot_be_imported_is_named(tmp_path):
    with pytest.raises(UserError, match="cannot import 'nowhere:Model'"):
        build(write_study(tmp_path, planted_log(), rest=models("nowhere:Model")))


def test_outside_lists_join_the_leaderboard_with_no_fallback(tmp_path):
    log = planted_log()
    answers = log[log.time >= day(21)].assign(score=1.0)[["user_id", "item_id", "score"]]
    half = answers[answers.user_id.str[1:].astype(int) < 60]
    pd.concat([answers.assign(model="all"), half.assign(model="half")]).to_csv(tmp_path / "theirs.csv", index=False)
    study = write_study(tmp_path, log, rest=models("lists", path="theirs.csv") + POPULAR)
    board = dict(select(build(study, "leaderboard"), "SELECT variant, full_value FROM leaderboard"))
    assert board["lists-path=theirs.csv-variant=all"] == pytest.approx(1)
    assert board["lists-path=theirs.csv-variant=half"] == pytest.approx(0.5)
    half.assign(model="all").to_csv(tmp_path / "theirs.csv", index=False)
    assert trial_counts(build(study, "metrics")) == {"fitted": 1, "reused": 1, "failed": 0}


def test_newcomers_and_ids_that_look_like_numbers(tmp_path):
    rows = [
        ("u", "007", day(0)),
        ("v", "07", day(0)),
        ("v", "7", day(0)),
        ("new", "fresh", day(13)),
        ("new", "7", day(13)),
    ]
    project = build(write_study(tmp_path, rows), "metrics")
    assert select(project, "SELECT item_id FROM recommendations ORDER BY rank") == [("007",), ("07",), ("7",)]
    recall = "SELECT view, value FROM metrics WHERE metric = 'recall' AND k = 3 AND view IN ('full', 'new_items')"
    assert dict(select(project, recall)) == {"full": 0.5, "new_items": 0}


@pytest.mark.slow
def test_100000_users_are_scored_in_blocks(tmp_path, monkeypatch):
    from recsys_pipeline.models.core.lists import BLOCK_CELLS, recommend
    from recsys_pipeline_tests.support import build_fold, fit

    users = np.arange(100_000)
    log = pd.DataFrame(
        {
            "user_id": np.tile(users, 2),
            "item_id": np.r_[users, users[::-1]],
            "time": np.repeat([day(0), day(13)], len(users)),
        }
    )
    fold = build_fold(tmp_path, log, split=ONE_FOLD)
    model, cells = fit(fold, "popular"), []
    score, model.scores_sparsely = model.score, False  # as a model that gives each query a whole row
    monkeypatch.setattr(
        model, "score", lambda queries: cells.append(len(queries) * fold.train.n_items) or score(queries)
    )
    assert (recommend(model, fold.queries["catalogue"], 5).items >= 0).all()
    assert max(cells) <= BLOCK_CELLS and sum(cells) == 10**10
