"""Lists under rules equal those of a plain walk down all scores, whichever form the scores have."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from recsys_pipeline.models.core import lists as list_making
from recsys_pipeline.models.core.base import Config, Recommender
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.models.core.rules import ListRules
from recsys_pipeline.models.kernels import products
from recsys_pipeline.models.kernels.products import Vectors
from recsys_pipeline.study.rules import Rules
from recsys_pipeline_tests.support import POPULAR, build_fold, day

ITEMS, USERS = 60, 40
CATEGORIES = '[items]\npath = "items.csv"\ncolumns = { categories = "kinds" }\neligible = "item_id NOT LIKE \'%7\'"\n'


def category_of(item):
    """The first as written, which is not the first by the alphabet."""
    return None if item % 11 == 0 else f"k{min(item % 7, 3)}"


@pytest.fixture(scope="module")
def fold(tmp_path_factory):
    """Item i first appears on day i / 3, and the test week starts on day 21."""
    folder, rng = tmp_path_factory.mktemp("rules"), np.random.default_rng(0)
    kinds = [category_of(item) and f"{category_of(item)}|all" for item in range(ITEMS)]
    pd.DataFrame({"item_id": [f"i{item:02}" for item in range(ITEMS)], "kinds": kinds}).to_csv(
        folder / "items.csv", index=False
    )
    rows = [(f"u{item % USERS}", f"i{item:02}", day(item / 3)) for item in range(ITEMS)]
    rows += [(f"u{user % USERS}", f"i{rng.integers(ITEMS):02}", day(20.5)) for user in range(200)]
    rows += [(f"u{user}", f"i{rng.integers(ITEMS):02}", day(27.5)) for user in range(USERS + 3)]
    return build_fold(folder, rows, rest=POPULAR + CATEGORIES)


class Given(Recommender[Config]):
    def __init__(self, form, rng):
        self.form, self.left, self.right = form, rng.integers(0, 3, (USERS + 1, 2)), rng.integers(0, 5, (ITEMS, 2))
        self.has_opinion = rng.random((USERS + 1, ITEMS)) < rng.choice([0.1, 0.9])
        self.noise = rng.random((USERS + 1, ITEMS)) * 1e-9

    def fit(self, train):
        pass

    def dense(self, queries):
        scores = (self.left @ self.right.T + 1)[queries.user].astype(np.float32)
        if self.form == "one row":
            return np.broadcast_to(self.right[:, 0].astype(np.float32), scores.shape)
        if self.form == "vectors":
            return scores - 1
        scores = scores + self.noise[queries.user] if self.form == "precise" else scores
        return np.where(self.has_opinion[queries.user], scores, -np.inf)

    def score(self, queries):
        scores = self.dense(queries)
        return csr_array(np.maximum(scores, 0)) if self.form == "sparse" else scores

    def dot_product_vectors(self, queries):
        factors = self.left[queries.user].astype(np.float32), self.right.astype(np.float32)
        return Vectors(*factors, queries.train.popularity) if self.form == "vectors" else None


def fitting(items, cap):
    held = Counter()
    return [item for item in items if held.update([kind := category_of(item)]) or not kind or held[kind] <= cap]


def plain_list(ranked, new, rules, top, depth):
    """`ranked` and `new` hold every item that may be listed, best first."""
    cap, reserved = rules.max_per_category or top, min(rules.new_items, top)

    def with_new(listed):
        return fitting([*listed, *(item for item in new if item not in listed)], cap)[len(listed) :]

    needed, listed = min(reserved, len(with_new([]))), []
    for item in ranked:
        longer = [*listed, item]
        if len(listed) < top - reserved and fitting(longer, cap) == longer and len(with_new(longer)) >= needed:
            listed = longer
    listed += with_new(listed)[:needed]
    return [*listed, *(item for item in ranked if item not in listed)][:depth] if len(listed) == top else listed


@pytest.mark.parametrize("form", ["dense", "precise", "sparse", "one row", "vectors"])
def test_lists_equal_a_plain_walk(fold, form, monkeypatch):
    monkeypatch.setattr(list_making, "is_large", lambda items: True)
    monkeypatch.setattr(products, "TILE_ITEMS", 8)
    train, queries, short = fold.train, fold.queries["catalogue"], 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        model, top = Given(form, rng), int(rng.integers(1, 12))
        depth, days = top + rng.choice([0, 9]), rng.choice([0.5, 2, 3, 9])
        rules = Rules(max_per_category=rng.integers(4), new_items=rng.integers(4), new_for_days=days)
        found = recommend(model, queries, depth, ListRules(rules, train), top)
        for query, scores in enumerate(model.dense(queries)):
            open_items = [i for i in range(ITEMS) if i % 10 != 7 and i not in queries.seen[[query]].indices]
            own = sorted((i for i in open_items if scores[i] > -np.inf), key=lambda item: -scores[item])
            own = own if queries.user[query] >= 0 else []
            ranked = own + [item for item in train.most_popular if item in open_items and item not in own]
            new = [item for item in dict.fromkeys(own + open_items[::-1]) if 21 - item / 3 <= days]
            expected = plain_list(ranked, new, rules, top, depth)
            assert [item for item in found.items[query] if item >= 0] == expected, (seed, query)
            assert list(found.is_fallback[query, : len(expected)]) == [item not in own for item in expected]
            assert (np.diff(found.scores[query, : len(expected)]) <= 0).all()
            assert found.cut_short[query] == (len(expected) < top)
        short += found.cut_short.sum()
    assert 0 < short < 25 * len(queries) / 2


def test_a_rule_that_does_nothing_or_cannot_be_met_says_so(fold):
    def warnings(cut_short=0, **rules):
        return " ".join(ListRules(Rules(**rules), fold.train).warnings(5, cut_short, 40))

    assert not warnings(max_per_category=2, new_items=1)
    assert "max_per_category = 5 has no effect on a list of 5" in warnings(max_per_category=5)
    assert "every item is new" in warnings(new_items=1, new_for_days=30)
    assert "10 of 40 lists (25%) have under 5 items" in warnings(10, max_per_category=1)
    assert "Items from the last 0.5 days: 0, for 2 places" in warnings(40, new_items=2, new_for_days=0.5)
