import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.study.study import load_study
from recsys_pipeline.sweep.variants import Variant, study_variants
from recsys_pipeline_tests.support import write_study


def ids(folder, models):
    return [variant.id for variant in study_variants(load_study(write_study(folder, [], rest=models)))]


def test_the_builtin_sweep_has_150_variants(tmp_path):
    assert len(set(ids(tmp_path, ""))) == 150


def test_lists_are_axes_and_repeats_are_one_variant(tmp_path):
    models = "[[models]]\nfamily = 'ease'\nregularization = [5, 5.0, 0.5]\nseed = [0, 1]"
    expected = ["ease-regularization=5", "ease-regularization=5-seed=1", "ease-regularization=0.5"]
    assert ids(tmp_path, models) == [*expected, "ease-regularization=0.5-seed=1"]


def test_a_default_spelled_out_is_the_same_variant():
    assert Variant.of("als", {"factors": 32}) == Variant.of("als")


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("family = 'eese'", "Did you mean 'ease'"),
        ("family = 'als'\nfactor = 3", "Did you mean 'factors'"),
        ("family = 'als'\nfactors = []", "empty list"),
        ("factors = 3", "no family"),
        (f"family = 'als'\nfactors = {list(range(1, 200))}\nseed = {list(range(200))}", "limit is 10,000"),
    ],
)
def test_a_bad_grid_is_explained(tmp_path, models, message):
    with pytest.raises(UserError, match=message):
        ids(tmp_path, f"[[models]]\n{models}")
