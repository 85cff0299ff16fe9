"""The product page: from the anchor and its targets to an export that is what was evaluated."""

import math
import tomllib

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline import open_study
from recsys_pipeline.api.drafting import draft_study
from recsys_pipeline.api.experiments import export_experiment
from recsys_pipeline.api.launch import export
from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.serving import load_service
from recsys_pipeline.serving.messages import Request
from recsys_pipeline.store.store import Store
from recsys_pipeline.study.study import load_study
from recsys_pipeline_tests.support import (
    COLUMNS,
    ONE_FOLD,
    POPULAR,
    build,
    build_fold,
    day,
    families_to_test,
    frame,
    models,
    select,
    write_study,
)

PAGE = 'protocol = "item-page"\n' + ONE_FOLD


def orders(seed=0, days=28):
    """Dates only. Each basket keeps to one of eight kits, and each user buys from all of them."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{user}", f"k{kit}-{part}", day(number).date())
        for number in range(days)
        for user, kit in zip(rng.permutation(40)[:14], rng.integers(8, size=14), strict=True)
        for part in rng.permutation(6)[: rng.integers(1, 5)]
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS.values()))


def pages_in_fold(project):
    sql = "SELECT DISTINCT variant, anchor, rank, item_id, fallback FROM recommendations JOIN queries USING (query_id)"
    return frame(project, f"{sql} WHERE rank <= 10 ORDER BY ALL")


def test_a_session_asks_with_its_first_item_alone(tmp_path):
    log = [
        ("ann", "a", day(0), "buy"),
        ("bob", "a", day(7, minutes=-5), "view"),  # this session began before the cutoff
        ("bob", "b", day(7, minutes=5), "buy"),
        ("ann", None, day(8), "search"),
        ("ann", "c", day(8, minutes=1), "view"),
        ("ann", "a", day(8, minutes=2), "buy"),
        ("ann", "c", day(8, minutes=3), "buy"),
        ("ann", "d", day(8, minutes=4), "view"),
        ("ann", "b", day(13.5), "buy"),
    ]
    rest = '[relevance]\ntargets = ["buy"]\n' + POPULAR
    fold = build_fold(tmp_path, log, split=PAGE, rest=rest, columns=COLUMNS | {"event": "event"})
    asked = fold.tables["queries"].select(["user_id", "anchor", "known"]).to_pylist()
    assert [tuple(row.values()) for row in asked] == [("ann", "c", True), ("ann", "b", False)]
    assert fold.targets["logged"]["item_id"].to_pylist() == ["a"]
    queries = fold.queries["catalogue"]
    assert list(queries.user) == [-1, -1] and set(queries.time) == {fold.train.cutoff}


def test_a_basket_is_one_users_day_and_any_of_its_items_may_be_the_anchor(tmp_path):
    log = orders()

    def anchors(name, rows, seed=0):
        return build_fold(tmp_path / name, rows, split=PAGE + f"seed = {seed}").tables["queries"]["anchor"].to_pylist()

    found = anchors("plain", log)
    assert len(found) == 7 * 14 and pd.Series(found).str[-1].value_counts().min() >= 8
    assert anchors("reversed", log[::-1]) == found != anchors("seeded", log, 1)


def test_metrics_equal_a_brute_force_and_the_basket_wins(tmp_path):
    log, rest = orders(), models("popular", "item_knn") + models("item_knn", by_session=True)
    project = build(write_study(tmp_path, log, split=PAGE, rest=rest), until="verdict")
    pages = pages_in_fold(project).groupby(["variant", "anchor"]).item_id.agg(list)
    anchors = select(project, "SELECT user_id, anchor FROM queries ORDER BY query_id")
    baskets = log[log.time >= day(21).date()].groupby(["user_id", "time"]).item_id.agg(set)
    baskets = baskets.sort_index(key=lambda level: level.astype(str) + "@")
    for variant in pages.index.levels[0]:
        values = []
        for (_, anchor), basket in zip(anchors, baskets, strict=True):
            assert anchor in basket and anchor not in pages[variant, anchor]
            gains = [(item in basket) / math.log2(2 + place) for place, item in enumerate(pages[variant, anchor])]
            if len(basket) > 1:
                values.append(sum(gains) / sum(1 / math.log2(2 + place) for place in range(len(basket) - 1)))
        ndcg = f"FROM metrics WHERE variant = '{variant}' AND metric = 'ndcg' AND k = 10 AND view = 'full'"
        assert select(project, f"SELECT value, queries {ndcg}") == [(pytest.approx(np.mean(values)), len(values))]
    assert project.require("verdict").details["decision"]["leader"] == "item_knn-by_session=true"


@pytest.mark.parametrize("family", families_to_test())
@pytest.mark.slow
def test_every_family_exports_and_serves_what_was_evaluated(tmp_path, family):
    check_export(tmp_path, models(family))


def test_the_export_and_the_server_give_what_was_evaluated(tmp_path):
    rest = models("random", "als") + models("ease", by_session=True, half_life_days=7, max_per_category=2)
    check_export(tmp_path, rest + models("blend", variants=["als", "item_knn"]))


def check_export(folder, rest):
    """A study whose log ends at the fold's cutoff is fitted on the fold's training events."""
    log = orders(days=21).assign(time=lambda rows: pd.to_datetime(rows.time))
    log.loc[len(log)] = "u0", "k0-0", day(21, seconds=-1)
    test_week = orders(1, 7).assign(time=lambda rows: pd.to_datetime(rows.time) + pd.Timedelta(days=21))
    test_week.loc[len(test_week)] = "newcomer", "unsold", day(22)
    items = pd.DataFrame({"item_id": [*log.item_id.unique(), "unsold"]}).assign(kit=lambda rows: rows.item_id.str[:2])
    items.to_csv(folder / "items.csv", index=False)
    rest += '[items]\npath = "../items.csv"\ncolumns = { categories = "kit" }\n'
    study = write_study(folder / "all", pd.concat([log, test_week]), split=PAGE, rest=rest)
    project = build(study, until="recommendations")
    evaluated = pages_in_fold(project)
    with Project(write_study(folder / "earlier", log, split=PAGE, rest=rest)) as earlier:
        export(earlier, str(folder / "pages.csv"), list(evaluated.variant.unique()), 10, similar=False)
    exported = pd.read_csv(folder / "pages.csv").rename(columns={"item_id": "anchor", "similar_item_id": "item_id"})
    exported = exported[exported.anchor.isin(evaluated.anchor)][evaluated.columns]
    assert sorted(exported.to_numpy().tolist()) == sorted(evaluated.to_numpy().tolist())
    for variant, pages in evaluated.groupby("variant"):
        service = load_service(Context(project), variant)
        for anchor, listed in list(pages.groupby("anchor").item_id)[-6:]:
            answer = service.answer(Request(user_id="u1", events=[{"item_id": "k1-1"}, {"item_id": anchor}], k=10))
            assert [item.item_id for item in answer.items] == list(listed)


def test_outside_lists_are_keyed_by_item(tmp_path):
    parts = [(f"k{kit}-{one}", f"k{kit}-{other}") for kit in range(8) for one in range(6) for other in range(6)]
    lists = pd.DataFrame(parts, columns=["item_id", "similar_item_id"]).assign(rank=np.arange(len(parts)) % 6 + 1)
    lists.to_csv(tmp_path / "rows.csv", index=False)
    lists.groupby("item_id").similar_item_id.agg(list).rename("similar_items").to_frame().to_parquet(
        tmp_path / "cells.parquet"
    )
    lists.set_axis(["user_id", "item_id", "rank"], axis=1).to_csv(tmp_path / "users.csv", index=False)
    rest = POPULAR + models("lists", path=["rows.csv", "cells.parquet", "users.csv"], made_at="2024-01-01")
    project = build(write_study(tmp_path, orders(), split=PAGE, rest=rest), until="metrics")
    recall = "FROM metrics WHERE metric = 'recall' AND k = 5 AND view = 'full' AND variant LIKE 'lists%'"
    assert select(project, f"SELECT value {recall}") == [(pytest.approx(1),)] * 2
    assert "keyed by item" in select(project, "SELECT reason FROM trials WHERE variant LIKE '%users.csv'")[0][0]
    project = build(write_study(tmp_path, orders(), rest=rest, split=ONE_FOLD + "repeats = true"), "recommendations")
    assert "a list for each item" in select(project, "SELECT reason FROM trials WHERE variant LIKE '%rows.csv'")[0][0]


def test_an_experiment_exports_each_arms_pages_and_python_has_no_users_lists(tmp_path):
    rest = '[[experiments]]\nname = "a"\narms = { popular = 0.5, ease = 0.5 }\nstart = 2024-02-05\n'
    study = write_study(tmp_path, orders(), split=PAGE, rest=models("popular", "ease") + rest)
    with Project(study) as project:
        export_experiment(project, str(tmp_path / "pages.csv"), "a", 5)
    exported, model = pd.read_csv(tmp_path / "pages.csv"), open_study(study).model("ease")
    assert exported.groupby("variant").item_id.nunique().to_dict() == {"ease": 48, "popular": 48}
    expected = exported.query("variant == 'ease' and item_id == 'k1-1'").similar_item_id
    assert list(model.similar_items("k1-1", 5).similar_item_id) == list(expected)
    with pytest.raises(UserError, match="Call similar_items"):
        model.recommend("u1")


def test_init_writes_a_study_for_item_pages(tmp_path):
    def draft(log):
        log.to_csv(tmp_path / "log.csv", index=False)
        found = draft_study(str(tmp_path / "log.csv"), tmp_path / "study.toml", {}, Store(tmp_path / "scratch"), True)
        return tomllib.loads(found.text())

    written = draft(orders(days=35))
    assert written["split"] == {"protocol": "item-page", "folds": 3, "holdout": True}
    assert written["models"] == [{"sweep": "item-page"}]
    with pytest.raises(UserError, match="too few sessions of two items"):
        draft(orders().drop_duplicates(["user_id", "time"]))
    with pytest.raises(UserError, match="there are no times"):
        draft(orders().drop(columns="time"))


def test_next_purchase_names_the_cause_on_a_log_of_orders(tmp_path):
    split, typed = 'protocol = "next-purchase"\n' + ONE_FOLD, COLUMNS | {"event": "event"}
    with pytest.raises(UserError, match='protocol to "item-page"'):
        load_study(write_study(tmp_path, orders(), split=split))
    log = orders()
    timed = log.assign(time=pd.to_datetime(log.time) + pd.to_timedelta(log.index, "s"), event="purchase")
    for rows, cause in [
        (log.assign(event=np.where(log.index % 2, "view", "purchase")), "dates only"),
        (timed, "alone"),
    ]:
        with pytest.raises(UserError, match=f'{cause}.*"item-page"'):
            build(write_study(tmp_path, rows, split=split, columns=typed), until="folds")


@pytest.mark.parametrize(
    ("split", "rest", "message"),
    [
        (PAGE + "repeats = true", POPULAR, "an item page knows no visitor"),
        (PAGE, '[[tests]]\nkind = "random"\npath = "log.csv"\n', "judge users' lists"),
        (ONE_FOLD, models("ease", by_session=True), "by_session needs queries that are sessions"),
        (ONE_FOLD, '[[models]]\nsweep = "item-page"\n', "is for that protocol"),
    ],
)
def test_what_does_not_suit_the_protocol_is_refused(tmp_path, split, rest, message):
    with pytest.raises(UserError, match=message):
        build(write_study(tmp_path, orders(), split=split, rest=rest), until="variants")
