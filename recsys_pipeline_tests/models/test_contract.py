"""What every family that learns must do. A new one is tested here by being registered."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.models.core import lists as lists_module
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline_tests.support import POPULAR, build_fold, day, families_to_test, fit, planted_log

# Parameters that suit 120 users and 48 items.
SMALL = {path.stem: tomllib.loads(path.read_text()) for path in Path(__file__).with_name("small").glob("*.toml")}
IMPERSONAL = {"random", "popular", "recent_items", "habit"}
NEEDS_A_LONG_LOG = {"two_stage"}
ITEMS = '[items]\npath = "items.csv"\ncolumns = { item = "item_id", categories = "group", text = "text" }\n'


def fold_with_items(folder, log):
    ids = sorted(set(log.item_id) - {"brand-new"})
    groups = [item.split("-")[0] for item in ids]
    items = pd.DataFrame({"item_id": ids, "group": groups, "text": [f"style{group} thing" for group in groups]})
    items.to_csv(folder / "items.csv", index=False)
    return build_fold(folder, log, rest=ITEMS + POPULAR)


@pytest.fixture(scope="module")
def fold(tmp_path_factory):
    log = planted_log()
    log.loc[len(log)] = ["newcomer", "brand-new", day(25)]
    return fold_with_items(tmp_path_factory.mktemp("planted"), log)


@pytest.fixture(scope="module", params=families_to_test())
def family(request):
    return request.param


@pytest.fixture(scope="module")
def model(family, fold):
    return fit(fold, family, **SMALL.get(family, {}))


@pytest.fixture(scope="module")
def lists(model, fold):
    return recommend(model, fold.queries["catalogue"], 10)


def test_lists_are_full_ordered_distinct_and_unseen(lists, fold):
    seen = fold.queries["catalogue"].seen
    assert (lists.items >= 0).all()
    assert np.isfinite(lists.scores).all() and (np.diff(lists.scores) <= 0).all()
    for query, items in enumerate(lists.items):
        assert len(set(items) - set(seen[[query]].indices)) == 10


def test_it_finds_the_planted_groups(family, lists, fold):
    queries, item_ids = fold.queries["catalogue"], fold.train.item_ids.to_pylist()
    firsts = zip(queries.ids.to_pylist(), lists.items[:, 0], strict=True)
    right = np.mean([item_ids[item].startswith(f"g{int(user[1:]) % 4}") for user, item in firsts if user[0] == "u"])
    assert right < 0.5 if family in IMPERSONAL else right > 0.9


def test_a_cold_user_gets_the_popularity_fallback(lists, fold):
    row = fold.queries["catalogue"].ids.to_pylist().index("newcomer")
    assert lists.is_fallback[row].all()
    assert list(lists.items[row]) == list(fold.train.most_popular[:10])


def test_the_same_seed_gives_the_same_lists(family, lists, fold):
    again = recommend(fit(fold, family, **SMALL.get(family, {})), fold.queries["catalogue"], 10)
    np.testing.assert_array_equal(again.items, lists.items)


def test_it_can_be_restored(family, model, lists, fold):
    restored = Variant.of(family, SMALL.get(family)).model()
    restored.restore(fold.train, model.state())
    np.testing.assert_array_equal(recommend(restored, fold.queries["catalogue"], 10).items, lists.items)


def test_scores_do_not_depend_on_the_other_queries(model, lists, fold, monkeypatch):
    monkeypatch.setattr(lists_module, "BLOCK_QUERIES", 7)
    in_blocks = recommend(model, fold.queries["catalogue"], 10)
    np.testing.assert_allclose(in_blocks.scores, lists.scores, rtol=1e-3, atol=1e-4)


def test_a_list_holds_only_what_is_left(family, tmp_path):
    if family in NEEDS_A_LONG_LOG:
        pytest.skip("it refuses to train on four events")
    rows = [("me", "a", day(0)), ("me", "b", day(1)), ("you", "c", day(2)), ("you", "a", day(3)), ("me", "c", day(13))]
    tiny = fold_with_items(tmp_path, pd.DataFrame(rows, columns=["user_id", "item_id", "time"]))
    items = recommend(fit(tiny, family), tiny.queries["catalogue"], 3).items
    assert items.tolist() == [[tiny.train.item_ids.to_pylist().index("c"), -1, -1]]
