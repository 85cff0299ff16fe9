"""Estimates from simulated impressions, against what the lists are known to be worth."""

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS, confuses_items_with_positions, estimate, trust_warnings
from recsys_pipeline.metrics.reward import RewardModel
from recsys_pipeline.metrics.visibility import Visibility
from recsys_pipeline.splits.shown import Shown
from recsys_pipeline_tests.support import POPULAR, build, day, select, write_study

USERS, K = 4000, 4
SEEN = np.array([1.0, 0.6, 0.35, 0.2])  # the chance that each position is looked at
FAIR, GOOD, OTHERS = np.arange(4), np.arange(4, 8), np.arange(8, 12)
LIKED = np.repeat([0.2, 0.3, 0.1], 4)
LISTS = [FAIR, GOOD]
TRUTH = np.array([LIKED[items].mean() * SEEN.mean() for items in LISTS])


def policy(fair, good, others):
    """[position, item], from how often each position shows each kind of item."""
    chances = np.repeat(np.array([fair, good, others], float), 4, axis=0).T
    return chances / chances.sum(axis=1, keepdims=True)


FAIR_ON_TOP = policy([8, 4, 1, 1], [1, 1, 4, 8], [2, 2, 2, 2])
OVERLAPPING = policy([1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1])  # only the others tie the positions together
APART = policy([1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0])


def pages(chances, rng, visits=3):
    """user, visit, position, item and propensity."""
    user, visit, position = np.indices((USERS, visits, len(chances))).reshape(3, -1)
    item = (rng.random(len(user))[:, None] > chances.cumsum(axis=1)[position, :-1]).sum(axis=1)
    columns = {"user": user, "visit": visit, "position": position, "item": item}
    return pd.DataFrame(columns | {"propensity": chances[position, item]})


def clicked_pages(chances, seed=0):
    rng = np.random.default_rng(seed)
    rows = pages(chances, rng)
    return rows.assign(reward=rng.random(len(rows)) < SEEN[rows.position] * LIKED[rows.item])


def shown_of(rows):
    rows = rows.sort_values(["user", "item", "visit"])
    user, back = rows.user.to_numpy(), rows.get("windows_back", 0 * rows.user).to_numpy()
    numbers = (rows[name].to_numpy(float) for name in ("reward", "position", "propensity"))
    query = np.where(back == 0, user, -1)
    return Shown(user, rows.item.to_numpy(), *numbers, back, query, back == 0, np.arange(USERS), rows.item.max() + 1)


class NoModel:
    def for_pairs(self, user, item):
        return np.zeros(len(user))


def estimated(rows, lists=LISTS, model=None):
    shown = shown_of(rows)
    tops, visibility = np.repeat(np.array(lists, np.int32)[:, None], USERS, axis=1), Visibility.fit(shown)
    model = model or RewardModel(shown, visibility.of_impression)
    return estimate(shown, tops, [len(lists[0])], model, visibility, 1e-9)


def values(found, view):
    numerators, weights = IMPRESSION_VIEWS[view].per_query(*found.sums.values())
    return numerators.sum(axis=1) / weights.sum(axis=-1)


@pytest.mark.parametrize("chances", [FAIR_ON_TOP, OVERLAPPING], ids=["fair on top", "confined"])
@pytest.mark.parametrize("has_propensities", [True, False])
def test_a_list_is_worth_the_same_wherever_the_old_system_put_its_items(chances, has_propensities):
    rows = clicked_pages(chances)
    raw = [rows.reward[rows.item.isin(items)].mean() for items in LISTS]
    assert raw[0] > raw[1] and TRUTH[0] < TRUTH[1]
    found = estimated(rows if has_propensities else rows.assign(propensity=np.nan))
    for view in IMPRESSION_VIEWS:
        assert values(found, view) == pytest.approx(TRUTH, rel=0.1), view
    assert not confuses_items_with_positions(found, K) and not [*trust_warnings(found, K, has_propensities=True)]


def test_positions_are_compared_on_the_same_items():
    good_on_top = policy([1, 1, 1, 1], [8, 4, 1, 1], [1, 1, 4, 8])
    assert Visibility.fit(shown_of(clicked_pages(good_on_top))).of_slot == pytest.approx(SEEN / SEEN.mean(), rel=0.1)


def test_propensities_keep_a_personal_order_from_passing_for_visibility():
    """All positions are seen alike, and the first mostly shows the item that its user likes."""
    rng = np.random.default_rng(0)
    rows = pages(np.array([[0.8, 0.2], [0.2, 0.8]]), rng)
    rows["reward"] = rng.random(len(rows)) < np.where(rows.item == 0, 0.5, 0.1)
    rows["item"] ^= rows.user % 2
    assert Visibility.fit(shown_of(rows)).of_slot == pytest.approx([1, 1], rel=0.1)


def test_rare_items_are_not_inflated():
    rng, n_items = np.random.default_rng(0), 10_000
    user, position = np.indices((USERS, 8)).reshape(2, -1)
    rows = pd.DataFrame({"user": user, "position": position, "visit": 0, "propensity": 1 / n_items})
    rows = rows.assign(item=rng.integers(0, n_items, len(rows)), reward=rng.random(len(rows)) < 0.5)
    found = estimated(rows, [np.arange(0, n_items, 40)], NoModel())
    assert values(found, "ips") == pytest.approx([0.5], rel=0.15)


def test_a_pair_that_wears_out_is_worth_its_mean_over_the_window():
    rng = np.random.default_rng(0)
    rows = pages(np.full((1, 3), 1 / 3), rng, visits=24).eval("windows_back = 1 - visit // 12")
    rows["user"] = (rows.user + USERS * rows.windows_back).astype(int)  # so that every pair is new in its window
    rows["reward"] = rng.random(len(rows)) < 0.3 * 0.4 ** rows.groupby(["user", "item"]).cumcount()
    truth = rows.reward[rows.windows_back == 0].mean()
    found = estimated(rows.assign(position=np.nan), [np.arange(3)])
    assert truth < 0.15
    for view in IMPRESSION_VIEWS:
        assert values(found, view) == pytest.approx([truth], rel=0.05), view


def test_little_overlap_between_positions_is_said():
    found = estimated(clicked_pages(policy([1, 1, 0, 0], [0, 0, 1, 1], [0.02] * 4)))
    assert "a good item from a good position" in " ".join(trust_warnings(found, K, has_propensities=True))
    assert not confuses_items_with_positions(found, K)


@pytest.mark.slow
@pytest.mark.parametrize(("chances", "views"), [(APART, 0), (OVERLAPPING, 4)], ids=["apart", "overlapping"])
def test_a_study_gives_no_estimate_where_items_keep_to_their_positions(tmp_path, chances, views):
    rows = clicked_pages(chances)
    rows = rows.assign(time=rows.visit.map({0: day(0), 1: day(8), 2: day(13, hours=23)}), reward=1 * rows.reward)
    rows.to_csv(tmp_path / "shown.csv", index=False)
    columns = 'user = "user", item = "item", time = "time", value = "reward", position = "position"'
    rest = f'[evaluation]\nobjective = {{ k = 4 }}\n[impressions]\npath = "shown.csv"\ncolumns = {{ {columns} }}\n'
    log = rows[rows.reward == 1].rename(columns={"user": "user_id", "item": "item_id"})
    project = build(write_study(tmp_path, log, rest=rest + POPULAR), "impression_metrics")
    estimates = f"SELECT count(DISTINCT view) FROM metrics WHERE view IN {tuple(IMPRESSION_VIEWS)}"
    assert select(project, estimates) == [(views,)]
    assert any("items keep to their own positions" in text for text in project.warnings()) == (not views)
