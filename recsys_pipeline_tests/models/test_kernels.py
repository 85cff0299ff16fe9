"""Each compiled kernel against the plain version beside it."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from recsys_pipeline.models.families import random
from recsys_pipeline.models.families.two_stage import candidates, gathering
from recsys_pipeline.models.kernels import (
    als_solver,
    gram,
    neighbours,
    products,
    selection,
    session_votes,
    slim_solver,
    sparse_scores,
)
from recsys_pipeline.models.kernels.sparse_scores import parts
from recsys_pipeline.sweep import validity
from recsys_pipeline_tests.support import ONE_FOLD, build_fold, planted_log


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def sparse(rng, rows=30, columns=40, density=0.15):
    return random_array((rows, columns), density=density, format="csr", dtype=np.float32, random_state=rng)


def awkward_scores(rng, shape):
    return rng.choice([-np.inf, np.nan, -0.0, 0.0, *rng.standard_normal(20)], shape).astype(np.float32)


@pytest.mark.parametrize("count", [1, selection.MANY - 1, selection.MANY, 250, 2000])
def test_select_best(rng, count):
    distinct = rng.standard_normal(900).astype(np.float32)
    crowded = np.append(1 + distinct[2:] / 10_000, [np.inf, -3e38]).astype(np.float32)
    allowed, best = rng.random(900) < 0.8, np.empty(count, np.int32)
    for scores in (awkward_scores(rng, 900), distinct, crowded, np.zeros(900, np.float32)):
        for floor in (-np.inf, 0.0):
            found = selection.select_best(scores, allowed, floor, best)
            assert list(best[:found]) == selection.plain_select_best(scores, allowed, floor, count)


@pytest.mark.parametrize("form", ["dense", "precise", "sparse"])
@pytest.mark.parametrize("has_candidates", [False, True])
def test_fill_lists(rng, has_candidates, form):
    scores, cold, fallback = awkward_scores(rng, (30, 40)), rng.random(30) < 0.2, rng.permutation(40).astype(np.int32)
    seen, pools = sparse(rng), sparse(rng) + sparse(rng)
    pool_rows = (pools.indptr, pools.indices) if has_candidates else (pools.indptr[:1], pools.indices[:0])
    items, values, chosen = np.full((30, 9), -1, np.int32), np.zeros((30, 9), np.float32), np.zeros(30, np.int32)
    given = (scores, None, None)
    if form == "precise":
        scores = scores.astype(float) + 1.7e9
        given = (scores.astype(np.float32), scores, None)
    elif form == "sparse":
        scores[scores == 0] = -np.inf
        stored = csr_array(np.where(scores == -np.inf, 0, scores))
        given = (stored.data[None], None, (stored.indptr, stored.indices))
    selection.fill_lists(*given, cold, (seen.indptr, seen.indices), pool_rows, fallback, (items, values, chosen))
    allowed = (seen.toarray() == 0) & ((pools.toarray() > 0) | (not has_candidates))
    scores[cold] = -np.inf
    for query, row in enumerate(items):
        assert (list(row[row >= 0]), chosen[query]) == selection.plain_fill_list(
            scores[query], allowed[query], fallback, 9
        )


@pytest.mark.parametrize(("items", "density"), [(40, 0.15), (800, 0.01)])  # rows that are scanned whole, and not
def test_nearest_and_vote(rng, items, density):
    owners, liked = sparse(rng, 60, items, density), sparse(rng, 12, items)
    owners.data = np.ceil(3 * owners.data)  # for ties
    found, expected = (find(owners.T.tocsr(), owners, 9) for find in (neighbours.nearest, neighbours.plain_nearest))
    np.testing.assert_array_equal(found.items, expected.items)
    np.testing.assert_allclose(found.similarity, expected.similarity, rtol=1e-5)
    np.testing.assert_allclose(
        neighbours.vote(liked, found, 5, items), neighbours.plain_vote(liked, found, 5), rtol=1e-5
    )


def test_gram_of(rng):
    liked = sparse(rng)
    np.testing.assert_allclose(gram.gram_of(*parts(liked), 40), gram.plain_gram_of(liked), rtol=1e-5)


def test_weighted_sum(rng):
    weights, rows = sparse(rng, 12, 30), sparse(rng) - sparse(rng)
    expected = sparse_scores.plain_weighted_sum(weights, rows)
    np.testing.assert_allclose(sparse_scores.weighted_sum(weights, rows), expected, atol=1e-6)


def test_regress(rng):
    products = gram.plain_gram_of(sparse(rng, 100))
    predictors, weights = slim_solver.regress(products, 30, 8, 0.1, 2.0, 20)
    found = np.zeros((30, 40))
    np.add.at(found, (np.arange(30)[:, None], predictors), weights)
    np.testing.assert_allclose(found, slim_solver.plain_regress(products, 30, 8, 0.1, 2.0, 20), atol=1e-4)
    assert found.max() > 0.05


def test_session_votes(rng):
    wanted, steps, fading = sparse(rng, 12), sparse(rng), 0.5 ** np.arange(9, dtype=np.float32)
    steps.data = np.ceil(9 * steps.data)
    found = neighbours.nearest(wanted, steps.T.tocsr(), 15)
    offsets, items, votes = session_votes.session_votes(parts(wanted), *found, parts(steps), fading, 40)
    expected = session_votes.plain_session_votes(wanted, *found, steps, fading)
    np.testing.assert_allclose(csr_array((votes, items, offsets), shape=(12, 40)).toarray(), expected, rtol=1e-5)


def test_uniform(rng):
    queries, items = (rng.integers(0, 2**64, count, np.uint64) for count in (5, 50))
    np.testing.assert_array_equal(random.uniform(queries, items), random.plain_uniform(queries, items))


@pytest.mark.parametrize("steps", [1, 3])
def test_solve_rows(rng, steps):
    liked = sparse(rng)
    liked.data += 1
    fixed, solution = (0.2 * rng.standard_normal((count, 32), np.float32) for count in (40, 30))
    expected = solution.astype(float)
    als_solver.solve_rows((liked.indptr, liked.indices, liked.data), np.float32(3), fixed, solution, steps)
    als_solver.plain_solve_rows(liked, 3, fixed, expected, steps)
    np.testing.assert_allclose(solution, expected, atol=1e-4)


def test_count_faults(rng):
    arguments = (rng.integers(-1, 43, (30, 12), np.int32), (seen := sparse(rng)).indptr, seen.indices, 40)
    assert validity.count_faults(*arguments) == validity.plain_count_faults(*arguments)
    assert all(validity.count_faults(*arguments))


@pytest.mark.parametrize("repeats", ["false", "true"])
def test_gather(repeats, tmp_path, monkeypatch):
    fold = build_fold(tmp_path, planted_log(), split=f"{ONE_FOLD}repeats = {repeats}")
    retriever, queries = candidates.Retriever(fold.train, [2, 3, 0, 9], 30), fold.queries["catalogue"]
    found = retriever.retrieve(queries)
    monkeypatch.setattr(candidates, "gather", gathering.plain_gather)
    for compiled, plain in zip(found, retriever.retrieve(queries), strict=True):
        np.testing.assert_allclose(compiled, plain, rtol=1e-4)


def test_best_products_break_ties_by_the_lower_item(rng, monkeypatch):
    monkeypatch.setattr(products, "TILE_ITEMS", 150)
    queries, items = (rng.integers(-2, 3, (rows, 3)).astype(np.float32) for rows in (6, 900))
    allowed, counts = rng.random(900) < 0.7, np.array([1, 5, 40, 200, 2000, 3])
    queries[5] = np.nan
    best = products.best_products(products.Vectors(queries, items, allowed), np.flatnonzero(allowed), counts)
    for query, scores in enumerate(queries[:5] @ items.T):
        own = slice(*best.indptr[query : query + 2])
        assert sorted(best.indices[own]) == sorted(selection.plain_select_best(scores, allowed, -np.inf, counts[query]))
        np.testing.assert_array_equal(best.data[own], scores[best.indices[own]])
    assert np.isnan(best.data[-3:]).all()


def test_times_dense(rng):
    weights, rows = sparse(rng), rng.random((40, 19), np.float32)
    np.testing.assert_allclose(sparse_scores.times_dense(parts(weights), rows), weights @ rows, rtol=1e-5)
