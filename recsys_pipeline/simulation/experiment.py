"""A week of an experiment in the simulated shop. Each visit begins with the user's list, and goes on as any other."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from recsys_pipeline.simulation.files import monday_of, numbers_of, write_week
from recsys_pipeline.simulation.shop import Shop
from recsys_pipeline.simulation.traffic import FIRST_MONDAY, WEEK_SECONDS, events_after, simulate_week


def write_experiment_week(
    shop: Shop, week: int, lists: pd.DataFrame, folder: Path, lost: Mapping[str, float] = {}
) -> None:
    """The week's events, and its file in exposures/. `lists` are rows of an export, and users without one take no part.

    `lost` gives the share of an arm's users whose exposures are never logged.
    """
    rng, traffic = np.random.default_rng([shop.settings.seed, 3, week]), simulate_week(shop, week)
    visits = traffic.impressions.groupby("session", as_index=False)[["time", "user", "is_random"]].first()
    listed = lists.assign(user=numbers_of(list(lists.user_id)), item=numbers_of(list(lists.item_id)))
    shown = visits.merge(listed[["user", "item", "rank", "variant"]]).assign(is_random=False)
    chance = shop.click_probability(shown["user"].to_numpy(), shown["item"].to_numpy())
    chance = chance * shop.on_sale(week)[shown["item"]] / np.sqrt(shown["rank"])  # lower places are seen less
    views = shown[rng.random(len(shown)) < chance]
    events = pd.concat([traffic.events, events_after(shop, views.assign(time=views.time + views["rank"]), rng)])
    events = events[events.time < FIRST_MONDAY.timestamp() + (week + 1) * WEEK_SECONDS]  # a log is cut at midnight
    write_week(folder, "events", week, events[["time", "user", "session", "item", "is_random", "event"]])

    exposed = shown.drop_duplicates("session")
    draw = np.random.default_rng([shop.settings.seed, 4]).random(shop.settings.users)
    exposed = exposed[draw[exposed["user"]] >= exposed.variant.map(lost).fillna(0).astype(float)]
    rows = {"time": pd.to_datetime(exposed.time, unit="s"), "user_id": "u" + exposed["user"].astype(str)}
    (folder / "exposures").mkdir(exist_ok=True)
    pd.DataFrame(rows | {"variant": exposed.variant}).to_csv(
        folder / "exposures" / f"{monday_of(week)}.csv", index=False
    )
