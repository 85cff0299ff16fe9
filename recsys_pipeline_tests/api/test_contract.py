import tomllib
from pathlib import Path

import numpy as np
import pytest

from recsys_pipeline import NO_OPINION, Config, Recommender, UserError, check_recommender
from recsys_pipeline.api.contract import _simulated_fold
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.registry import FAMILIES
from recsys_pipeline.study.split import Split
from recsys_pipeline_tests.support import fit

SMALL = Path(__file__).parent.parent / "models" / "small"


class Sound(Recommender):
    def fit(self, train):
        self.bought = train.log.counts("purchase").sum(axis=0)

    def score(self, queries):
        return queries.log.counts().toarray() + self.bought


class Unseeded(Sound):
    def fit(self, train):
        self.bought = np.random.default_rng().random(train.n_items)


class Normalised(Sound):
    def score(self, queries):
        return super().score(queries) / len(queries)


class Forgetful(Sound):
    def restore(self, train, state):
        self.bought = np.arange(train.n_items)


class DividesByZero(Sound):
    def score(self, queries):
        return np.where(self.bought > 10, np.nan, super().score(queries))


class BoughtTwice(Sound):
    def score(self, queries):
        counts = queries.log.counts("purchase").toarray()
        return np.where(counts > 1, counts, NO_OPINION)


def test_a_buy_it_again_model_passes_where_repeats_are_allowed():
    check_recommender(BoughtTwice, allow_repeats=True)
    with pytest.raises(UserError, match=r"no opinion .* pass allow_repeats=True"):
        check_recommender(BoughtTwice)
    with pytest.raises(UserError, match="A second fit"):
        check_recommender(Unseeded, allow_repeats=True)


def test_a_parameter_named_allow_repeats_still_reaches_the_class():
    class Settings(Config):
        allow_repeats: bool

    check_recommender(type("Own", (Sound,), {"Config": Settings}), allow_repeats=False)


def test_a_sound_class_passes():
    check_recommender(Sound, seed=1)


@pytest.mark.parametrize(
    ("cls", "message"),
    [(Unseeded, "A second fit"), (Normalised, "other queries"), (Forgetful, "restore"), (DividesByZero, "NaN")],
)
def test_each_breach_is_named(cls, message):
    with pytest.raises(UserError, match=message):
        check_recommender(cls)


@pytest.fixture(scope="module")
def fold():
    return _simulated_fold(Split())


@pytest.mark.parametrize("family", sorted(set(FAMILIES["recommender"]) - {"lists"}))
def test_no_family_lists_an_ineligible_item(fold, family):
    small = SMALL / f"{family}.toml"
    params = tomllib.loads(small.read_text()) if small.exists() else {}
    params |= {"epochs": 1} if "epochs" in params else {}
    lists = recommend(fit(fold, family, **params), fold.queries["catalogue"], fold.train.n_items)
    assert lists.is_fallback[lists.items >= 0].any()
    assert set(range(fold.train.n_items)) - set(lists.items.ravel()) == {fold.train.item_ids.to_pylist().index("g0-00")}
