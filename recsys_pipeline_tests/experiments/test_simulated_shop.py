"""Whole experiments on a simulated shop, read from its raw log. The arms' lists are made from the shop's truth."""

import shutil

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline import open_study
from recsys_pipeline.cli.summary import decision_summary
from recsys_pipeline.simulation.experiment import write_experiment_week
from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings
from recsys_pipeline_tests.support import build, frame, models

pytestmark = pytest.mark.slow

SHOP = Shop(ShopSettings(users=40_000, items=200, weeks=2, sessions_per_week=0.4))
SHOP.price = np.where(np.arange(200) % 2, 60.0, 3.0)
STUDY = f"""
[log]
path = "events"
columns = {{ user = "user_id", item = "item_id", time = "time", event = "event" }}
[items]
path = "items.csv"
columns = {{ price = "price" }}
[relevance]
targets = ["purchase"]
[split]
folds = 1
holdout = false
last_window = 2024-01-08
[verdict]
baseline = "popular"
{models("popular", "item_knn")}
[[experiments]]
name = "spring"
arms = {{ popular = 0.5, item_knn = 0.5 }}
start = 2024-01-15
end = 2024-01-29
"""
EXPOSURES = 'exposures = { path = "exposures", columns = { user = "user_id", time = "time", variant = "variant" } }'


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_shop(SHOP, folder, impressions=False)
    (folder / "study.toml").write_text(STUDY)
    return folder


def best_lists(users, among):
    items = np.flatnonzero(among & (SHOP.on_sale(2) > 0))
    chance = SHOP.conversion_probability(users[:, None], items, 2)
    return items[np.argsort(-chance, axis=1)[:, :10]]


def played(before, folder, old, new, keys="", lost=None):
    """`old` and `new` say among which items each arm chooses."""
    shutil.copytree(before, folder, dirs_exist_ok=True)
    arms = open_study(folder / "study.toml").assign("spring", [f"u{user}" for user in range(SHOP.settings.users)])
    items = np.where(
        (arms.variant == "popular").to_numpy()[:, None],
        *(best_lists(arms.index.to_numpy(), among) for among in (old, new)),
    )
    lists = arms.loc[arms.index.repeat(10)].assign(
        rank=np.tile(np.arange(1, 11), len(arms)), item_id=[f"i{item}" for item in items.ravel()]
    )
    for week in (2, 3):
        write_experiment_week(SHOP, week, lists, folder, lost or {})
    (folder / "study.toml").write_text(STUDY + keys)
    project = build(folder / "study.toml", "verdict")
    return project, frame(project, "FROM experiments").set_index("outcome"), decision_summary(project)["decision"]


EVERY, FEW, CHEAP = np.ones(200, bool), np.arange(200) < 20, SHOP.price < 10


def test_a_true_winner_ships(before, tmp_path):
    project, rows, decision = played(before, tmp_path, FEW, EVERY)
    assert decision == "ship" and (rows.low > 0).all() and list(rows.index) == ["conversion", "events", "revenue"]
    days = frame(project, "FROM experiment_days")
    assert (
        len(days) == 14
        and days.lift.iloc[-1] == rows.lift["conversion"]
        and frame(project, "FROM forecast").tested.all()
    )


def test_an_arm_with_more_orders_and_less_revenue_does_not_ship(before, tmp_path):
    project, rows, decision = played(before, tmp_path, ~CHEAP, CHEAP)
    assert (decision, rows.finding["conversion"], rows.finding["revenue"]) == ("inconclusive", "ahead", "behind")
    assert "on revenue per user. That counts as a loss" in " ".join(frame(project, "FROM verdict").sentence)


def test_an_arm_that_loses_a_tenth_of_its_exposures_is_invalid(before, tmp_path):
    project, rows, decision = played(before, tmp_path, FEW, EVERY, EXPOSURES, {"item_knn": 0.1})
    assert decision == "inconclusive" and not rows.valid.any() and not frame(project, "FROM forecast").tested.any()
    assert [check.passed for check in project.require("experiment_results").checks] == [False, True]
    assert pd.Series(project.warnings()).str.contains("so it is invalid").any()
