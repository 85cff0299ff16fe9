"""Blends, popularity penalties and recency, as a study runs them."""

import numpy as np
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.pipeline.results.trials import load_model
from recsys_pipeline.study.study import load_study
from recsys_pipeline.sweep.search import model_versions
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline_tests.support import build, build_fold, day, fit, models, planted_log, select, write_study

SOURCE = """
from pathlib import Path
from recsys_pipeline import Config, Recommender

class Settings(Config):
    half_life_days: str = "its own"
    fails: bool = False

class Counted(Recommender):
    Config = Settings

    def fit(self, train):
        assert not self.config.fails, "as asked"
        with Path(__file__).with_name("fits").open("a") as file:
            file.write("x")
        self.together = train.positives.T @ train.positives

    def score(self, queries):
        return queries.positives @ self.together
"""
FIRST = "[compute]\nworkers = 1\n[evaluation]\nk = [3]\n" + models("counted:Counted", popularity_penalty=[0.5, 1])
MORE = (
    models("counted:Counted", popularity_penalty=2, name="niche")
    + models("counted:Counted", fails=True, name="broken")
    + models("ease", half_life_days=5, train_weeks=[2, 52])
    + models("blend", variants=[["niche", "ease-half_life_days=5-train_weeks=2"], ["als", "broken"]], weights=[2, 1])
)


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    """The project, and how often the user's model was fitted in its two runs."""
    folder = tmp_path_factory.mktemp("derived")
    (folder / "counted.py").write_text(SOURCE)
    for entries in (FIRST, FIRST + MORE):
        project = build(write_study(folder, planted_log(), rest=entries), "recommendations")
    return project, len((folder / "fits").read_text())


def test_penalties_and_blends_reuse_one_fit_across_runs(studied):
    assert studied[1] == 1


def test_a_blend_fails_with_its_member_and_an_idle_setting_says_so(studied):
    failures = dict(select(studied[0], "SELECT variant, reason FROM trials WHERE reason NOT NULL"))
    assert failures["blend-variants=(als+broken)-weights=(2+1)"] == "broken failed: AssertionError: as asked"
    assert len(failures) == 2
    assert sum("has no effect" in warning for warning in studied[0].warnings()) == 1
    assert any("train_weeks = 52 has no effect" in warning for warning in studied[0].warnings())


def test_a_served_variant_gives_the_lists_of_the_study(studied):
    context = Context(studied[0])
    fold = load_fold(context, "2024-01-22")
    stored = load_lists(context, fold)
    assert len(stored.variants) == 6
    for variant in stored.variants:
        again = recommend(load_model(context, fold, variant), fold.queries["catalogue"], 30).items
        np.testing.assert_array_equal(again, stored.read(variant, "logged")[:, :30])


def test_old_items_stay_seen_and_a_user_with_nothing_recent_gets_the_fallback(tmp_path):
    rows = [
        ("me", "a", day(0)),
        ("me", "b", day(27)),
        ("you", "b", day(19)),
        ("you", "c", day(20)),
        ("he", "c", day(20)),
    ]
    fold = build_fold(tmp_path, rows)
    lists = recommend(fit(fold, "ease", train_weeks=1), fold.queries["catalogue"], 3)
    assert lists.items.tolist() == [[2, 1, -1]] and lists.is_fallback.all()
    faded = fit(fold, "ease", half_life_days=10).train.positives
    assert faded[1, 0] / faded[2, 2] == pytest.approx(0.25) and faded.sum() == pytest.approx(4)


def test_an_unset_adjustment_changes_no_id_and_no_parameter():
    assert Variant.of("als", {"popularity_penalty": 0}) == Variant.of("als")
    assert Variant.of("ease").params == {"seed": 0, "regularization": 250}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (models("ease") + models("blend", variants=["ease", "eese"]), "blend: there is no variant 'eese'"),
        (models("blend", variants=["me"], name="me"), "made from itself"),
        (models("blend", weights=[1]), "2 variants and 1 weights"),
        (models("blend", train_weeks=4), "Set it on the blended variants"),
        (models("bpr", half_life_days=4), "ignores weights. Use train_weeks"),
        (models("als", half_life=4), "Did you mean 'half_life_days'"),
        ('[[models]]\nsweep = "session"', "Did you mean 'sessions'"),
        ('[[models]]\nsweep = "quick"\nseed = 1', "takes no `seed`"),
    ],
)
def test_a_mistake_is_explained(tmp_path, entries, message):
    with pytest.raises(UserError, match=message):
        model_versions(load_study(write_study(tmp_path, [], rest=entries)))
