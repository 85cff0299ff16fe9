"""For each family, a simulated log whose pattern it finds and a simpler model misses."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import ElasticNet

from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.families import slim
from recsys_pipeline.models.families.als import Als
from recsys_pipeline.models.kernels import products, sparse_scores
from recsys_pipeline.models.registry import FAMILIES, family_class
from recsys_pipeline_tests.support import ONE_FOLD, build_fold, day, fit, planted_log

REPEATS, LAST_OUT = ONE_FOLD + "repeats = true\n", ONE_FOLD + 'protocol = "leave-last-out"\n'
TEST_DAY = day(69)  # the Sunday that ends the tenth week


def recall(fold, k, family, **params):
    queries = fold.queries["catalogue"]
    targets = Targets.from_table(fold.targets["logged"], queries.ids, fold.train.item_ids)
    return len(targets.hits(recommend(fit(fold, family, **params), queries, k).items).query) / len(targets)


def fold_of_sets(folder, liked, wanted):
    """Users with the items that they liked, and the first of them with the item that they want next."""
    rows = [(user, item, day(0)) for user, items in enumerate(liked) for item in items]
    rows += [(user, item, TEST_DAY) for user, item in enumerate(wanted)]
    # Without an end, so few late rows would be taken for those of wrong clocks.
    return build_fold(folder, rows, log_keys=f"end = {day(70):%Y-%m-%d}")


@pytest.fixture(scope="module")
def grocer(tmp_path_factory):
    """Each user has dropped a staple for a new one, last bought a one-off, and will try what their kind buys."""
    rows = []
    for user in range(40):
        rows += [(user, f"old{user}", day(at)) for at in range(6)]
        rows += [(user, f"new{user}", day(at)) for at in (45, 50, 55)] + [(user, f"once{user}", day(58))]
        rows += [(user, f"kind{user % 4}", day(44)), (user, f"treat{user % 4}", day(56) if user >= 20 else TEST_DAY)]
        rows += [(user, f"new{user}", TEST_DAY)] if user < 20 else []
    return build_fold(tmp_path_factory.mktemp("grocer"), rows, split=REPEATS)


def test_habit_weighs_both_how_often_and_how_lately(grocer):
    assert recall(grocer, 1, "habit", half_life_days=14) == 0.5
    assert recall(grocer, 1, "habit", half_life_days=1000) == recall(grocer, 1, "recent_items") == 0


def test_tifu_knn_adds_what_neighbours_buy(grocer):
    assert recall(grocer, 2, "tifu_knn", alpha=0.2) == 1
    assert recall(grocer, 2, "habit", half_life_days=14) == 0.5


def test_tifu_frequencies_follow_the_paper(grocer):
    model = fit(grocer, "tifu_knn", groups=4, basket_decay=0.8, group_decay=0.5)
    baskets = ["old0"] * 6 + ["kind0", "new0", "new0", "new0", "once0"]  # 11, in groups of 2, 3, 3 and 3
    expected = dict.fromkeys(baskets, 0.0)
    for group, members in enumerate(np.split(np.arange(11), [2, 5, 8])):
        for basket in members:
            expected[baskets[basket]] += 0.8 ** (10 - basket) * 0.5 ** (3 - group) / len(members) / 4
    found = model.frequencies(grocer.train, grocer.train.events)[[0]]
    assert dict(zip(grocer.train.item_ids.take(found.indices).to_pylist(), found.data, strict=True)) == pytest.approx(
        expected
    )


def test_session_knn_follows_the_end_of_a_long_walk(tmp_path):
    rng = np.random.default_rng(0)
    walks = [(rng.integers(40) + np.arange(10)) % 40 for _ in range(200)]
    rows = [(user, item, day(0, minutes=at)) for user, walk in enumerate(walks) for at, item in enumerate(walk)]
    fold = build_fold(tmp_path, rows, split=LAST_OUT)
    assert recall(fold, 1, "session_knn", query_decay=0.5) > 0.95
    assert recall(fold, 1, "item_knn") < 0.7 > recall(fold, 1, "session_knn", query_decay=1, neighbour_decay=1)


def test_session_knn_and_recency_prefer_what_goes_together_now(tmp_path):
    rows = [(f"then{n}", item, day(n % 3)) for n in range(30) for item in ("phone", "old case")]
    rows += [(f"now{n}", item, day(60)) for n in range(10) for item in ("phone", "new case")]
    fold = build_fold(tmp_path, [*rows, ("me", "phone", day(61)), ("me", "new case", TEST_DAY)])
    assert recall(fold, 1, "session_knn", half_life_days=10) == 1 > recall(fold, 1, "session_knn", half_life_days=900)
    for family in ("popular", "item_knn", "ease", "user_knn"):
        assert recall(fold, 1, family, train_weeks=2) == recall(fold, 1, family, half_life_days=7) == 1
        assert recall(fold, 1, family) == 0


def test_user_knn_sees_a_combination_that_no_single_item_shows(tmp_path):
    pairs = [(a, b) for a in range(3) for b in range(3)]
    asking = [[f"a{a}", f"b{b}"] for a, b in pairs]
    others = [[f"a{a}", f"b{b}", f"c{(a + b) % 3}"] for a, b in pairs for _ in range(5)]
    fold = fold_of_sets(tmp_path, asking + others, [f"c{(a + b) % 3}" for a, b in pairs])
    assert recall(fold, 1, "user_knn", neighbours=5) == 1 and recall(fold, 1, "item_knn") < 0.5


def test_rp3beta_and_a_penalty_see_past_a_bestseller(tmp_path):
    asking = [[f"book{n}"] for n in range(8)]
    others = [[f"book{n}", "bestseller", *([f"sequel{n}"] * (copy < 3))] for n in range(8) for copy in range(5)]
    fold = fold_of_sets(tmp_path, asking + others, [f"sequel{n}" for n in range(8)])
    assert recall(fold, 1, "rp3beta", beta=0.6) == recall(fold, 1, "rp3beta", beta=0, popularity_penalty=0.5) == 1
    assert recall(fold, 1, "rp3beta", beta=0) == 0


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Six volumes always come together, so they are one piece of evidence and not six."""
    asking, others = [], []
    for n in range(5):
        volumes = [f"volume{n}-{number}" for number in range(6)]
        asking.append([*volumes, f"camera{n}"])
        others += [[*volumes, *([f"poster{n}"] * (copy < 6))] for copy in range(20)] + [[f"camera{n}", f"lens{n}"]] * 10
    return fold_of_sets(tmp_path_factory.mktemp("series"), asking + others, [f"lens{n}" for n in range(5)])


def test_linear_models_do_not_count_the_same_evidence_six_times(series, monkeypatch):
    assert recall(series, 1, "item_knn") == 0
    assert recall(series, 1, "slim", l2=1) == recall(series, 1, "sparse_ease", regularization=1, block_items=24) == 1
    monkeypatch.setattr(slim, "WHOLE_ITEMS", 0)
    monkeypatch.setattr(slim, "BLOCK_ITEMS", 24)
    assert recall(series, 1, "slim", l2=1) == 1


def test_a_blend_finds_what_each_of_its_members_finds(grocer):
    members = [recall(grocer, 5, family) for family in ("habit", "user_knn")]
    assert max(members) < 1 == recall(grocer, 5, "blend", variants=["habit", "user_knn"])


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    log = planted_log()
    log["item_id"] = np.random.default_rng(0).zipf(1.2, len(log)) % 70
    return build_fold(tmp_path_factory.mktemp("skewed"), log, split=REPEATS)


def test_slim_equals_scikit_learns_elastic_net(planted):
    x, found = planted.train.positives.toarray().astype(float), fit(planted, "slim", l1=1, l2=9, iterations=200)
    for item in (0, 1, 20):
        net = ElasticNet(10 / len(x), l1_ratio=0.1, positive=True, fit_intercept=False, tol=1e-8)
        expected = net.fit(x * (np.arange(x.shape[1]) != item), x[:, item]).coef_
        np.testing.assert_allclose(found.weights.toarray()[:, item], expected, atol=1e-3)


def test_sparse_ease_is_ease_where_nothing_is_cut(planted):
    queries = planted.queries["catalogue"]
    dense, sparse = (fit(planted, family, regularization=5).score(queries) for family in ("ease", "sparse_ease"))
    np.testing.assert_allclose(np.nan_to_num(sparse, neginf=0), dense, atol=1e-4)


SPARSE_FAMILIES = [name for name in FAMILIES["recommender"] if family_class("recommender", name).scores_sparsely]


@pytest.mark.parametrize("family", [name for name in SPARSE_FAMILIES if name != "lists"])  # those are never dense
def test_sparse_scores_give_the_lists_of_dense_ones(family, planted, monkeypatch):
    model, queries = fit(planted, family), planted.queries["catalogue"]
    dense = recommend(model, queries, 60)
    monkeypatch.setattr(sparse_scores, "DENSE_ITEMS", 0)
    assert family == "popular" or not isinstance(model.score(queries), np.ndarray)
    for found, expected in zip(recommend(model, queries, 60), dense, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("params", [{}, {"train_weeks": 4}])
@pytest.mark.parametrize("family", ["als", "pure_svd"])
def test_a_large_catalogue_s_lists_come_from_the_vectors_and_are_the_same(family, params, planted, monkeypatch):
    model, queries = fit(planted, family, factors=8, **params), planted.queries["catalogue"]
    every_other = replace(queries, candidates=csr_array(np.arange(planted.train.n_items)[None] % 2))
    dense = [recommend(model, asked, 20) for asked in (queries, every_other)]
    monkeypatch.setattr(sparse_scores, "DENSE_ITEMS", 0)
    monkeypatch.setattr(products, "TILE_ITEMS", 16)
    monkeypatch.setattr(model, "score", None)
    for asked, expected in zip((queries, every_other), dense, strict=True):
        found = recommend(model, asked, 20)
        np.testing.assert_array_equal(found.items, expected.items)
        np.testing.assert_array_equal(found.chosen, expected.chosen)
        np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-4, atol=1e-6)


def test_a_subclass_that_changes_the_scores_does_not_list_by_its_parent_s_vectors(planted, monkeypatch):
    class Contrary(Als):
        def score(self, queries):
            return -super().score(queries)

    model, queries = Contrary(Als.Config()), planted.queries["catalogue"]
    model.fit(planted.train)
    expected = recommend(model, queries, 20)
    monkeypatch.setattr(sparse_scores, "DENSE_ITEMS", 0)
    np.testing.assert_array_equal(recommend(model, queries, 20).items, expected.items)
