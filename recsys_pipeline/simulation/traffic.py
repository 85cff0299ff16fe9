"""One week of visits to the simulated shop, as its old recommender logs them."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.simulation.shop import FAVOURITES, Shop

FIRST_MONDAY = datetime(2024, 1, 1, tzinfo=UTC)
WEEK_SECONDS = 7 * 86_400
EVENTS = ("view", "cart", "purchase")
SLATE = 4  # items shown on a page
MOST_PAGES = 8
PAGE_SECONDS = 120
GOES_ON = 0.7  # the chance of another page
SESSIONS_PER_WEEK_LIMIT = 10**9  # keeps session numbers apart between weeks


@dataclass(frozen=True)
class Traffic:
    """Both frames have time (epoch seconds), user, session, item and is_random, all as numbers."""

    impressions: pd.DataFrame  # with click, position, and propensity: the chance that this place showed this item
    events: pd.DataFrame  # with event, an index into EVENTS


def simulate_week(shop: Shop, week: int) -> Traffic:
    settings, rng = shop.settings, np.random.default_rng([shop.settings.seed, 1, week])
    user = np.repeat(np.arange(settings.users), rng.poisson(settings.sessions_per_week * shop.activity))
    begins = int(FIRST_MONDAY.timestamp()) + week * WEEK_SECONDS + rng.integers(0, WEEK_SECONDS, len(user))
    is_random = rng.random(len(user)) < settings.random_share
    style = shop.favourites[user, rng.integers(0, FAVOURITES, len(user))]  # what each visitor is looking at
    active, pages = np.arange(len(user)), []
    for page in range(MOST_PAGES):
        session = np.repeat(active, SLATE)
        item, propensity = _show(shop, week, style[session], is_random[session], rng)
        click = rng.random(len(item)) < shop.click_probability(user[session], item)
        time = begins[session] + page * PAGE_SECONDS + np.tile(np.arange(SLATE) * 20, len(active))
        pages.append((time, session, item, click, propensity))
        style[session[click]] = shop.style[item[click]]
        moves_on = active[rng.random(len(active)) < 0.15]
        style[moves_on] = shop.goes_with[style[moves_on]]
        active = active[rng.random(len(active)) < GOES_ON]
    time, session, item, click, propensity = map(np.concatenate, zip(*pages, strict=True))
    impressions = pd.DataFrame(
        {
            "time": time,
            "user": user[session],
            "session": session + week * SESSIONS_PER_WEEK_LIMIT,
            "item": item,
            "is_random": is_random[session],
        }
    )
    events = events_after(shop, impressions[click], rng)
    return Traffic(
        impressions.assign(click=click, position=np.arange(len(item)) % SLATE + 1, propensity=propensity), events
    )


def _show(shop: Shop, week: int, style: Ints, is_random: Mask, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The logging policy: half of a page is from the visitor's style and half from anywhere, both favouring hits."""
    cumulative = np.concatenate([[0], np.cumsum(shop.exposure(week))])
    bounds = cumulative[np.searchsorted(shop.style, np.arange(shop.n_styles + 1))]
    anywhere = rng.random(len(style)) < 0.5
    low, high = np.where(anywhere, 0, bounds[style]), np.where(anywhere, bounds[-1], bounds[style + 1])
    item = np.searchsorted(cumulative, rng.uniform(low, high), side="right").clip(1, len(shop.style)) - 1
    item[is_random] = rng.choice(np.flatnonzero(shop.on_sale(week)), np.count_nonzero(is_random))
    in_style = (shop.style[item] == style) / np.diff(bounds)[style]
    propensity = shop.exposure(week)[item] * (1 / bounds[-1] + in_style) / 2
    return item, np.where(is_random, 1 / shop.on_sale(week).sum(), propensity)


def events_after(shop: Shop, views: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Twice as many items reach the cart as are bought, and some purchases never reach the log."""
    buys, draw = shop.buy_probability(views["user"].to_numpy(), views["item"].to_numpy()), rng.random(len(views))
    logged = rng.random(len(views)) >= shop.settings.lost_purchases
    steps = [(views, 0), (views[draw < 2 * buys], 10), (views[(draw < buys) & logged], 300)]
    frames = [rows.assign(event=event, time=rows["time"] + delay) for event, (rows, delay) in enumerate(steps)]
    return pd.concat(frames, ignore_index=True).sort_values("time", kind="stable")
