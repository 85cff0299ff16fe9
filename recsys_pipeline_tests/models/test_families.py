"""Each classic family against its definition."""

import implicit.nearest_neighbours as reference
import numpy as np
import pytest
from scipy.sparse import csr_matrix

from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.families import ease
from recsys_pipeline_tests.support import build_fold, day, fit, planted_log


@pytest.fixture(scope="module")
def fold(tmp_path_factory):
    log = planted_log()
    log["item_id"] = np.random.default_rng(0).zipf(1.2, len(log)) % 70
    return build_fold(tmp_path_factory.mktemp("skewed"), log)


@pytest.fixture(scope="module")
def queries(fold):
    return fold.queries["catalogue"]


@pytest.mark.parametrize("shared_items", [0, 5000])
def test_ease(fold, queries, shared_items, monkeypatch):
    monkeypatch.setattr(ease, "SHARED_ITEMS", shared_items)
    x = fold.train.positives.toarray().astype(float)
    p = np.linalg.inv(x.T @ x + 5 * np.eye(x.shape[1]))
    expected = queries.positives @ (np.eye(len(p)) - p / p.diagonal())
    np.testing.assert_allclose(fit(fold, "ease", regularization=5).score(queries), expected, atol=1e-4)


def test_pure_svd(fold, queries):
    v = np.linalg.svd(fold.train.positives.toarray().astype(float))[2][:6]
    np.testing.assert_allclose(fit(fold, "pure_svd", factors=6).score(queries), queries.positives @ v.T @ v, atol=1e-3)


@pytest.mark.filterwarnings("ignore:Method expects CSR")
@pytest.mark.parametrize(
    ("weighting", "peer"),
    [
        ("cosine", reference.CosineRecommender),
        ("tfidf", reference.TFIDFRecommender),
        ("bm25", reference.BM25Recommender),
    ],
)
def test_item_knn_equals_the_implicit_library(fold, queries, weighting, peer):
    theirs = peer(K=100)
    theirs.fit(csr_matrix(fold.train.positives, dtype=float), show_progress=False)
    scores = fit(fold, "item_knn", weighting=weighting).score(queries)
    np.testing.assert_allclose(scores.clip(0), queries.positives @ theirs.similarity.toarray(), rtol=1e-4)


@pytest.mark.parametrize(("alpha", "factors"), [(1.0, 4), (5.0, 4), (5.0, 20)])
def test_als_solves_the_weighted_least_squares(fold, alpha, factors):
    model = fit(fold, "als", factors=factors, alpha=alpha, regularization=3.0, iterations=300)
    liked, y = fold.train.positives.toarray()[5], model.item_factors.astype(float)
    confidence = np.where(liked, alpha, 1)
    exact = np.linalg.solve(y.T * confidence @ y + 3 * np.eye(y.shape[1]), y.T @ (confidence * liked))
    np.testing.assert_allclose(model.user_factors[5], exact, atol=5e-3)
    np.testing.assert_allclose(model.fold_in(fold.train.positives[[5]])[0], exact, atol=1e-4)


def test_popular_counts_distinct_users_in_its_last_days(tmp_path):
    old = [(user, "old", day(0)) for user in "abc"]
    recent = [("a", "loud", day(13))] * 9 + [("a", "new", day(12)), ("b", "new", day(13))]
    fold = build_fold(tmp_path, [*old, *recent, ("z", "own", day(0)), ("z", "old", day(20))])
    for params, expected in (({}, ["old", "new", "loud"]), ({"days": 2}, ["new", "loud", "old"])):
        items = recommend(fit(fold, "popular", **params), fold.queries["catalogue"], 3).items[0]
        assert fold.train.item_ids.take(items).to_pylist() == expected
