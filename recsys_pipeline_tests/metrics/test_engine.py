from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from scipy.stats import binom

from recsys_pipeline.metrics import reference
from recsys_pipeline.metrics.beyond import Catalogue, TopLists
from recsys_pipeline.metrics.credits import count_survivors, given_survival
from recsys_pipeline.metrics.engine import Totals, hit_metrics, per_query
from recsys_pipeline.metrics.registry import HIT_METRICS
from recsys_pipeline.metrics.scoring import list_metrics
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.metrics.views import Debiaser, View, full_view

REFERENCE = Path(__file__).parent / "reference"


def targets_of(query, item, n_queries=None, n_items=None):
    query, item = np.asarray(query), np.asarray(item)
    ids = [
        pa.array(map(str, range(count or codes.max() + 1))) for count, codes in ((n_queries, query), (n_items, item))
    ]
    return Targets.from_codes(*ids, query, item)


def test_reference_values():
    listed, test, expected = (
        pd.read_csv(REFERENCE / f"{name}.csv") for name in ("recommendations", "test", "expected")
    )
    for frame in (listed, test):
        frame["query"], frame["item"] = frame.user_id.str[1:].astype(int), frame.item_id.str[1:].astype(int)
    targets = targets_of(test["query"], test["item"], 200, 100)
    lists = np.full((200, listed["rank"].max()), -1, np.int32)
    lists[listed["query"], listed["rank"] - 1] = listed["item"]
    views = [full_view(targets), *map(Debiaser(targets).exact, expected.iqr_coef.dropna().unique())]
    found = hit_metrics(targets, {"v": targets.hits(lists)}, views, expected.k.unique(), fold="all", test="logged")
    both = expected.merge(found.to_pandas(), on=["view", "iqr_coef", "metric", "k"])
    assert len(both) == len(expected)
    np.testing.assert_allclose(both.value_y, both.value_x, rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_expectation_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    targets = targets_of(np.repeat([0, 1, 3], 7), rng.integers(0, 12, 21), 4, 12)
    targets = replace(targets, popularity=np.full(12, 5))
    keep = rng.choice([0, 1, 1, 0.999, 1e-4, *rng.random(4)] if seed % 4 else [0.0, 1.0], len(targets))
    lists = rng.integers(-1, 12, (4, 14)).astype(np.int32)
    hits, ks = targets.hits(lists), [1, 3, 8]
    names = [name for name in HIT_METRICS if name != "revenue"]
    sums, weights = Totals(targets, [hits], names, ks).of(View("any", keep))
    for at, k in enumerate(ks):
        expected = [
            reference.expected_metrics(list(lists[query]), dict(zip(targets.item[own], keep[own], strict=True)), k)
            for query in range(4)
            for own in [targets.query == query]
        ]
        np.testing.assert_allclose(weights, [weight for _, weight in expected], atol=1e-12)
        for column, metric in enumerate(names):
            each = [values.get(metric, 0) for values, _ in expected]
            assert sums[0, at, column] == pytest.approx(sum(each), abs=1e-11), metric
            found = per_query(targets, [hits], View("any", keep), metric, k).numerators[0]
            np.testing.assert_allclose(found, each, atol=1e-11)


@pytest.mark.parametrize("chance", [0.0005, 0.01, 0.5, 0.9999])
def test_a_query_with_5000_targets_is_exact(chance):
    targets = targets_of(np.zeros(5000, int), np.arange(5000))
    hits, view = targets.hits(np.array([[7]], np.int32)), View("any", np.full(5000, chance))
    others = np.arange(5000)
    weights = chance * binom.pmf(others, 4999, chance)
    for metric, given_others in (
        ("recall", 1 / (1 + others)),
        ("pap", 1 / np.minimum(1 + others, 10)),
        ("f1", 2 / (11 + others)),
    ):
        found = per_query(targets, [hits], view, metric, 10).numerators[0, 0]
        assert found == pytest.approx(weights @ given_others, rel=1e-10)


@pytest.mark.parametrize("gap", [0, 1e-13, 1e-8, 1e-7, 1e-5])
@pytest.mark.parametrize("chance", [1e-4, 0.3, 0.5, 0.9999])
def test_hits_of_almost_equal_chances_keep_their_digits(chance, gap):
    targets, keep = targets_of([0] * 7, range(7)), chance * (1 + gap * np.arange(7))
    lists = [[3, 0, 1, 9, 6], [6, 5, 4, 3, 2]]
    hits, names = [targets.hits(np.array([items], np.int32)) for items in lists], ["map", "pauc", "pap"]
    sums, _ = Totals(targets, hits, names, [4]).of(View("any", keep))
    for items, found in zip(lists, sums, strict=True):
        expected, _ = reference.expected_metrics(items, dict(enumerate(keep)), 4)
        assert found[0] == pytest.approx([expected[name] for name in names], rel=1e-7)


@pytest.mark.parametrize("chance", [0.0005, 0.01, 0.5, 0.9999])
def test_a_second_hit_among_5000_targets_is_exact(chance):
    targets, view = targets_of(np.zeros(5000, int), np.arange(5000)), View("any", np.full(5000, chance))
    hits, others = targets.hits(np.array([[7, 8]], np.int32)), np.arange(4999)
    weights = binom.pmf(others, 4998, chance)
    one, both = chance * (1 - chance) * weights @ (1 / (1 + others)), chance**2 * weights @ (1 / (2 + others))
    assert per_query(targets, [hits], view, "map", 2).numerators[0, 0] == pytest.approx(1.5 * one + 2 * both, rel=1e-9)
    assert per_query(targets, [hits], view, "pauc", 1).numerators[0, 0] == pytest.approx(one + 2 * both, rel=1e-9)


def test_pauc_reads_below_rank_k():
    targets = targets_of([0] * 6, range(6), n_items=10)
    hits = targets.hits(np.array([[7, 8, 0, 9, 1]], np.int32))
    assert per_query(targets, [hits], full_view(targets), "pauc", 3).numerators[0, 0] == pytest.approx(1 / 18)


def test_sampled_views_are_capped_nested_and_average_to_the_exact_one():
    rng = np.random.default_rng(0)
    debiaser = Debiaser(targets_of(rng.integers(0, 200, 900), rng.zipf(1.5, 900) % 60))
    low, high = debiaser.sampled([-0.5, 1], seed=3)
    assert (low.keep <= high.keep).all()
    kept = np.bincount(debiaser.targets.item, high.keep)
    np.testing.assert_array_equal(kept, np.minimum(debiaser.counts, debiaser.caps(1)))
    mean = np.mean([next(debiaser.sampled([0], seed)).keep for seed in range(600)], axis=0)
    np.testing.assert_allclose(mean, debiaser.exact(0).keep, atol=0.09)


def test_an_iqr_of_zero_warns():
    debiaser = Debiaser(targets_of(range(104), [0] * 100 + [1, 2, 3, 4]))
    assert "5 of 104 targets remain" in debiaser.warnings([1.5])[0]
    assert debiaser.warnings([1.5], with_counts=False)[0].endswith("the coefficient does nothing.")


def test_beyond_accuracy_by_hand():
    targets = targets_of([0, 0, 2], [2, 4, 0], n_queries=3)
    lists = np.array([[2, 0], [1, -1], [-1, -1]], np.int32)
    catalogue = Catalogue(np.array([8, 4, 1, 0]), users=8)
    found = {
        name: value
        for name, _, value in list_metrics(
            TopLists(lists, targets.hits(lists), targets, catalogue, [2], np.array([[0, 3], [1, 2], [1, 2]]))
        )
    }
    assert found == {
        "popularity": ((4.5 + 4) / 2, 2),
        "novelty": ((1.5 + 1) / 2, 2),
        "coverage": (3 / 4, 3),
        "serendipity": ((1 - 2 / 4) / 2 / 2, 2),
        "gini": (1 / 4, 3),
        "intersection": ((1 / 2 + 1) / 2, 2),
    }


@pytest.mark.parametrize("seed", range(5))
def test_the_other_kernels_equal_their_plain_versions(seed):
    rng = np.random.default_rng(seed)
    targets = targets_of(np.repeat(np.arange(20), 6), rng.integers(0, 15, 120), 20, 15)
    lists = np.array([rng.permutation(np.arange(-1, 15))[:8] for _ in range(20)], np.int32)
    hits, members = targets.hits(lists), rng.random((15, 4)) < 0.4
    keep, by_count = rng.choice([0, 1, 0.5, *rng.random(3)], len(targets)), rng.random(18)
    for query, items in enumerate(lists.tolist()):
        rows = targets.query == query
        assert list(hits.rank[hits.query == query]) == reference.hit_ranks(items, set(targets.item[rows]))
        survivors, others = np.zeros(9), np.zeros(9)
        certain, low, high = count_survivors(keep, *targets.offsets[query : query + 2], survivors)
        credits = reference.credits(dict(enumerate(keep[rows])), lambda n: by_count[n])
        for chance, credit in zip(keep[rows], credits, strict=True):
            given_survival(survivors, low, high, chance, others)
            assert others @ by_count[certain + (chance < 1) :][:9] == pytest.approx(credit)
    catalogue = Catalogue(rng.integers(0, 9, 15), 9, csr_array(members.astype(float)))
    top, categories = TopLists(lists, hits, targets, catalogue, [1, 5]), [set(np.flatnonzero(row)) for row in members]
    for k in top.ks:
        assert top.mean_trait(0, k).value == pytest.approx(reference.mean_trait(lists, catalogue.traits[:, 0], k))
        assert top.diversity[k].value == pytest.approx(reference.diversity(lists, categories, k))
        assert list(top.times_listed(k)) == [np.count_nonzero(lists[:, :k] == item) for item in range(15)]
