"""Whole studies on simulated files in the formats of KuaiRand and KuaiRec."""

import numpy as np
import pytest

from recsys_pipeline.metrics.exposure import popularity_groups
from recsys_pipeline.simulation.formats import write_kuairand, write_kuairec
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline_tests.support import ONE_FOLD, POPULAR, build, day, frame, models, select, write_study


def preset_study(folder, preset, rest):
    (folder / "study.toml").write_text(f'[log]\npreset = "{preset}"\npath = "data"\n[split]\n{ONE_FOLD}{rest}')
    return build(folder / "study.toml")


@pytest.fixture(scope="module")
def kuairand(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kuairand")
    write_kuairand(
        Shop(ShopSettings(users=2000, items=300, weeks=3, sessions_per_week=3, bias=2, random_share=0.3)),
        folder / "data",
    )
    rankers = '[impressions]\nmix_random = true\n[[rankers]]\nfamily = ["click_rate", "logistic", "lightgbm"]\n'
    return preset_study(folder, "kuairand", rankers + models("random", "popular", "item_knn"))


@pytest.mark.slow
def test_biased_logging_flatters_popular_and_that_is_found(kuairand):
    changes = frame(kuairand, "FROM gap_changes").set_index(["variant", "other"])
    assert changes.significant["popular", "random"] and changes.change["popular", "random"] < 0
    assert set(changes.kind) == {"ranker", "recommender"}


@pytest.mark.slow
def test_calibration_beats_the_constant_on_random_rows(kuairand):
    rows = frame(kuairand, "FROM calibration WHERE popularity_group IS NULL AND variant = 'lightgbm_ranker'").set_index(
        "method"
    )
    assert (rows.log_loss[["platt", "grouped_platt"]] < rows.constant_log_loss.iloc[0]).all()
    assert rows.log_loss["intercept"] < rows.log_loss["none"] and rows.predicted_over_observed["none"] > 1.05
    assert rows.predicted_over_observed["intercept"] == pytest.approx(1, abs=0.06)


@pytest.mark.slow
def test_the_control_adds_as_many_rows_and_random_ones_help_more_on_the_random_test(kuairand):
    rows = frame(kuairand, "FROM mixing WHERE test = 'random'").set_index("arm")
    assert rows.rows_added["random"] == rows.rows_added["control"] > rows.rows_added["base"] == 0
    assert rows.log_loss["random"] < rows.log_loss["control"]


@pytest.mark.slow
def test_groups_share_out_targets_and_places_and_reweighting_mixes_them(kuairand):
    rows = frame(kuairand, "FROM metrics WHERE variant = 'popular' AND k = 10 AND metric IN ('recall', 'slot_share')")
    groups = rows.query("view == 'popularity_group' and metric == 'recall'").set_index(["test", "level"])
    slots = rows.query("metric == 'slot_share' and test == 'logged'").set_index("level").value
    assert slots.sum() == pytest.approx(1) and slots[5] > 0.99 and groups.test_share["logged"].sum() == pytest.approx(1)
    mixed = rows.query("view == 'reweighted' and test == 'logged'").value.item()
    assert mixed == pytest.approx(
        np.average(groups.value["logged"], weights=groups.test_share["random"][groups.value["logged"].index])
    )
    assert popularity_groups(np.arange(10)[::-1]).tolist() == [5, 5, 4, 4, 3, 3, 2, 2, 1, 1, 1]


@pytest.mark.slow
def test_the_four_tests_of_a_dense_study(tmp_path):
    write_kuairec(Shop(ShopSettings(users=600, items=200, weeks=3, sessions_per_week=3)), tmp_path / "data")
    rest = '[evaluation]\nobjective = { metric = "recall", k = 10, test = "dense" }\n'
    project = preset_study(
        tmp_path, "kuairec", rest + models("popular", "content", "item_knn") + models("semantic_id", epochs=1, codes=8)
    )
    places = frame(project, "FROM test_places WHERE variant = 'popular'").set_index("second_test")
    assert set(places.index) == {"exposure_weighted", "borrowed_exposure", "logged"}
    assert (places.second_value > places.first_value)[["exposure_weighted", "borrowed_exposure"]].all()
    outside = (
        "SELECT count(*) FROM recommendations WHERE pool = 'dense' AND item_id NOT IN (SELECT item_id FROM test_events)"
    )
    assert select(project, outside) == [(0,)] and select(project, "SELECT count(*) FROM beam") == [(4,)]


def test_exposure_views_by_hand(tmp_path):
    """`me` likes a and b, and is shown a first. Others saw a thrice and b once; the partner then saw b."""
    rows = [*[(user, "a", day(0)) for user in "pqr"], ("p", "b", day(0)), ("me", "b", day(0)), ("q", "b", day(13))]
    (tmp_path / "dense.csv").write_text("user,item\nme,a\nme,b\n")
    test = '[[tests]]\nkind = "dense"\npath = "dense.csv"\ncolumns = { user = "user", item = "item" }\n[evaluation]\nk = 1\n'
    project = build(write_study(tmp_path, rows, split=ONE_FOLD + "repeats = true", rest=test + POPULAR), "metrics")
    found = dict(
        select(project, "SELECT view, value FROM metrics WHERE test = 'dense' AND metric = 'recall' AND k = 1")
    )
    assert [found[view] for view in ("full", "exposure_weighted", "borrowed_exposure")] == [0.5, 0.75, 0]
