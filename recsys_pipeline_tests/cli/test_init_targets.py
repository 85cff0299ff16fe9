"""What `init` aims at."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.api.drafting import draft_study
from recsys_pipeline.api.event_types import meaning
from recsys_pipeline.store.store import Store
from recsys_pipeline_tests.support import build, day, select

FUNNEL = {"view": 6000, "add_to_cart": 1500, "purchase": 600, "remove_from_cart": 300}


def shop_log(counts, weeks=6):
    rng, rows = np.random.default_rng(0), sum(counts.values())
    times = [day(days).replace(microsecond=0) for days in 7 * weeks * rng.random(rows)]
    ids = {"user_id": rng.integers(300, size=rows), "item_id": rng.integers(5000, size=rows)}
    return pd.DataFrame(ids | {"time": times, "event": np.repeat(list(counts), list(counts.values()))})


def drafted(folder, log, delimiter=",", decimal=".", **given):
    log.to_csv(folder / "log.csv", index=False, sep=delimiter, decimal=decimal)
    text = draft_study(str(folder / "log.csv"), folder / "study.toml", given, Store(folder / "scratch")).text()
    (folder / "study.toml").write_text(text)
    return tomllib.loads(text), text


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("purchase", "buy|transaction|Order Completed|checkout_completed|PURCHASE"),
        ("cart", "addtocart|begin_checkout|Product Added|add_payment_info|Checkout Started"),
        ("like", "fav|add_to_wishlist|Product Added to Wishlist|like"),
        ("look", "pv|detail|view_item|view_cart|select_item|Product Clicked|play"),
        ("opposite", "remove|Product Removed|unlike|dislike|order_cancelled|refund|skip|payment_failed|unsubscribe"),
        ("shown", "impression|view_item_list|Product List Viewed"),
        (None, "3|rate|other"),
    ],
)
def test_the_names_of_common_trackers_are_understood(expected, names):
    assert {name: meaning(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), expected)


def test_purchases_judge_and_removals_are_no_positives(tmp_path):
    study, text = drafted(tmp_path, shop_log(FUNNEL))
    assert study["relevance"] == {"events": ["view", "add_to_cart", "purchase"], "targets": ["purchase"]}
    assert "Event types: view (6,000), add_to_cart (1,500), purchase (600), remove_from_cart (300)." in text
    assert "objective" not in study["evaluation"] and study["models"] == [{"sweep": "sessions"}]


def test_a_step_with_too_little_data_gives_way_to_the_one_before(tmp_path):
    study, text = drafted(tmp_path, shop_log(FUNNEL | {"purchase": 60}))
    assert study["relevance"]["targets"] == ["add_to_cart", "purchase"] and "Too few users have purchase" in text
    assert "protocol" not in study["split"]
    study, text = drafted(tmp_path, shop_log({"view": 6000, "purchase": 150}))  # enough only for leave-last-out
    assert study["relevance"] == {} and "protocol" not in study["split"] and "Too few users have purchase, so" in text


def test_unknown_types_are_listed_and_not_ranked(tmp_path):
    study, text = drafted(tmp_path, shop_log({"1": 3000, "4": 600}))
    assert study["relevance"] == {} and "1 (3,000), 4 (600). No name tells" in text


def test_dates_without_clock_times_get_no_session_models(tmp_path):
    log = shop_log(FUNNEL)
    assert drafted(tmp_path, log.assign(time=log.time.dt.date))[0]["models"] == [{"sweep": "media"}]


@pytest.mark.slow
def test_a_price_is_revenue_only_where_the_targets_were_bought(tmp_path):
    assert drafted(tmp_path, shop_log(FUNNEL).assign(price=2.5))[0]["log"]["columns"]["revenue"] == "price"
    study, text = drafted(tmp_path, shop_log(FUNNEL | {"purchase": 60}).assign(price=2.5))
    assert "revenue" not in study["log"]["columns"] and "price is not taken for revenue" in text
    assert "revenue" not in drafted(tmp_path, shop_log(FUNNEL).assign(price="$2.50"))[0]["log"]["columns"]
    named = drafted(tmp_path, shop_log(FUNNEL).assign(price=2.5, paid=2), columns={"revenue": "paid"})[0]
    assert named["log"]["columns"]["revenue"] == "paid"


@pytest.mark.slow
@pytest.mark.parametrize(("delimiter", "decimal"), [",.", ";,"])
def test_a_target_earns_its_quantity_times_its_price(tmp_path, delimiter, decimal):
    orders = shop_log({"order": 900}).drop(columns="event").drop_duplicates(["user_id", "item_id"])
    drafted(tmp_path, orders.assign(Quantity=3, UnitPrice=2.5), delimiter, decimal)
    assert select(build(tmp_path / "study.toml", "folds"), "SELECT DISTINCT revenue FROM targets") == [(7.5,)]
