"""What happens after the cutoff, other than a query's own context, changes no family's lists."""

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline_tests.support import COLUMNS, ONE_FOLD, POPULAR, build_fold, day, families_to_test

CUTOFF = day(28)
ITEMS = [f"i{number:02}" for number in range(40)]
ITEM_TABLE = '[items]\npath = "items.csv"\ncolumns = { item = "item_id", categories = "group" }\n'
SHORT_FIT = {"epochs": 1, "trees": 10}


def shop_log():
    """Each user visits about twice a week, views three items of one group, and buys one of them."""
    rng, rows = np.random.default_rng(0), []
    for user in range(40):
        for date in [*rng.choice(34, 9, replace=False).tolist(), 34]:
            viewed = rng.choice(ITEMS[user % 4 :: 4], 3, replace=False)
            visit = [*((item, "view") for item in viewed), (rng.choice(viewed), "purchase")]
            rows += [(f"u{user}", item, day(date, minutes=at), event, at) for at, (item, event) in enumerate(visit)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "time", "event", "place"])


def other_future(log, protocol):
    """Other items, some of them new, and a new user. Sessions keep the first view, which is their context."""
    changed = (log.time >= CUTOFF) & ((log.place > 0) | (protocol == "window"))
    other = log.copy()
    other.loc[changed, "item_id"] = np.random.default_rng(1).choice(["a-new-item", "i01", "i02", "zz"], changed.sum())
    return pd.concat([other, other[other.time >= CUTOFF].head(4).assign(user_id="zz-new-user")])


@pytest.fixture(scope="module", params=["window", "next-purchase"])
def folds(request, tmp_path_factory):
    built, log = [], shop_log()
    for rows in (log, other_future(log, request.param)):
        folder = tmp_path_factory.mktemp("shop")
        pd.DataFrame({"item_id": ITEMS, "group": np.arange(40) % 4}).to_csv(folder / "items.csv", index=False)
        split, columns = f'{ONE_FOLD}protocol = "{request.param}"\nrepeats = true', COLUMNS | {"event": "event"}
        built.append(build_fold(folder, rows, split=split, columns=columns, rest=ITEM_TABLE + POPULAR))
    assert built[0].targets["logged"] != built[1].targets["logged"]
    return built


def lists_by_query(fold, family):
    params = {key: value for key, value in SHORT_FIT.items() if key in Variant.of(family).params}
    model, queries = Variant.of(family, params).model(), fold.queries["catalogue"]
    model.threads = 1  # a second thread only waits, on a busy machine
    model.fit(fold.train)
    lists = recommend(model, queries, 10)
    assert lists.chosen.any()
    return {
        query: (fold.train.item_ids.take(items).to_pylist(), scores.tolist())
        for query, items, scores in zip(queries.ids.to_pylist(), lists.items, lists.scores, strict=True)
    }


@pytest.mark.parametrize("family", families_to_test())
def test_another_future_changes_no_list(family, folds):
    first, second = (lists_by_query(fold, family) for fold in folds)
    assert len(second) > len(first) >= 40
    for query, (items, scores) in first.items():
        assert second[query] == (items, pytest.approx(scores, rel=1e-4, abs=1e-5))
