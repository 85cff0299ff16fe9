import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.study.study import load_study
from recsys_pipeline.sweep.grids import study_variants
from recsys_pipeline.sweep.variants import Variant, variant_id
from recsys_pipeline_tests.support import write_study


def ids(folder, models):
    return [variant.id for variant in study_variants(load_study(write_study(folder, [], rest=models)))]


def test_the_builtin_sweep_has_150_variants(tmp_path):
    assert len(set(ids(tmp_path, '[[models]]\nsweep = "classic"'))) == 150
    assert set(ids(tmp_path, "")) - set(ids(tmp_path, '[[models]]\nsweep = "classic"')) == {"popular-half_life_days=7"}


def test_lists_are_axes_and_repeats_are_one_variant(tmp_path):
    models = "[[models]]\nfamily = 'ease'\nregularization = [5, 5.0, 0.5]\nseed = [0, 1]"
    expected = ["ease-regularization=5", "ease-regularization=5-seed=1", "ease-regularization=0.5"]
    assert ids(tmp_path, models) == [*expected, "ease-regularization=0.5-seed=1"]


def test_a_name_is_the_id_and_the_other_names_still_work(tmp_path):
    (tmp_path / "lists.csv").write_text("user_id,item_id,rank,model\nu,i,1,theirs\n")
    entries = ["family = 'ease'\nregularization = [5, 6]", "name = 'prod'\nfamily = 'ease'\nregularization = 5"]
    models = "".join(f"[[models]]\n{entry}\n" for entry in [*entries, "family = 'lists'\npath = 'lists.csv'"])
    variants = study_variants(load_study(write_study(tmp_path, [], rest=models)))
    outside = "lists-path=lists.csv-variant=theirs"
    assert [variant.id for variant in variants] == ["prod", "ease-regularization=6", outside]
    assert [variant_id(name, variants) for name in ("ease-regularization=5", "theirs")] == ["prod", outside]
    with pytest.raises(UserError, match="Did you mean 'prod'"):
        variant_id("prd", variants)


def test_a_default_spelled_out_is_the_same_variant():
    assert Variant.of("als", {"factors": 32}) == Variant.of("als")


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ("family = 'eese'", "Did you mean 'ease'"),
        ("family = 'als'\nfactor = 3", "Did you mean 'factors'"),
        ("family = 'als'\nfactors = []", "empty list"),
        ("factors = 3", "no family"),
        ("name = 'a'\nfamily = 'als'\nfactors = [1, 2]", "stands for 2 variants"),
        ("name = 'a'\nfamily = 'als'\nfactors = { low = 1, high = 9 }", "can have no `name`"),
        ("name = 'als'\nfamily = 'ease'\n[[models]]\nfamily = 'als'", "two variants are named 'als'"),
        (f"family = 'als'\nfactors = {list(range(1, 200))}\nseed = {list(range(200))}", "limit is 10,000"),
    ],
)
def test_a_bad_grid_is_explained(tmp_path, models, message):
    with pytest.raises(UserError, match=message):
        ids(tmp_path, f"[[models]]\n{models}")
