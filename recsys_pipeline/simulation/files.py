"""The simulated shop as ordinary files."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Ints
from recsys_pipeline.simulation.shop import Shop
from recsys_pipeline.simulation.traffic import EVENTS, FIRST_MONDAY, simulate_week
from recsys_pipeline.sql import connect, literal, literals

CATEGORIES = ("lamp", "mug", "rug", "chair", "jacket", "kettle", "backpack", "clock", "vase", "blanket", "boot", "desk")
STYLES = ("nordic", "rustic", "retro", "minimal", "coastal", "urban", "floral", "classic", "alpine", "bold", "pastel")
COLOURS = ("red", "blue", "green", "black", "white", "amber", "grey")
OUTCOMES = {
    "events": f"({literals(EVENTS)})[event + 1] AS event",
    "impressions": "click::INTEGER AS click, position, propensity",
}


def numbers_of(ids: list[str]) -> Ints:
    """The shop's own numbers for ids such as `u17` and `i204`."""
    return np.array([int(text[1:]) for text in ids], np.int64)


def item_table(shop: Shop) -> pd.DataFrame:
    """Names and categories tell an item's style; its vector is a noisy copy of the hidden one."""
    rng = np.random.default_rng([shop.settings.seed, 2])
    category, style = _words(CATEGORIES, shop.category), _words(STYLES, shop.style % len(STYLES))
    colour = _words(COLOURS, rng.integers(0, len(COLOURS), len(style)))
    vectors = np.round(shop.item_vectors + 0.1 * rng.standard_normal(shop.item_vectors.shape), 3)
    return pd.DataFrame(
        {
            "item_id": [f"i{item}" for item in range(len(style))],
            "title": (colour + " " + style + " " + category).str.capitalize(),
            "text": "A simulated " + category + " in " + colour + ", from our " + style + " range.",
            "categories": category + "|" + style + " " + category,
            "price": shop.price,
            "vector": [str(vector) for vector in vectors.tolist()],
        }
    )


def _words(words: tuple[str, ...], numbers: Ints) -> pd.Series:
    """Numbers beyond the list get a word with a suffix."""
    return pd.Series([f"{words[n % len(words)]}{n // len(words) or ''}" for n in numbers])


def write_shop(shop: Shop, folder: Path, suffix: str = ".csv", impressions: bool = True) -> None:
    """items.csv, and a file for each week in events/ and impressions/. The suffix may also be `.parquet`."""
    folder.mkdir(parents=True, exist_ok=True)
    item_table(shop).to_csv(folder / "items.csv", index=False)
    for week in range(shop.settings.weeks):
        traffic = simulate_week(shop, week)
        for name in ("events", "impressions")[: 1 + impressions]:
            write_week(folder, name, week, getattr(traffic, name), suffix)


def write_week(folder: Path, name: str, week: int, rows: pd.DataFrame, suffix: str = ".csv") -> None:
    """One week's events or impressions, with ids and event types as text."""
    folder.joinpath(name).mkdir(exist_ok=True)
    with connect() as db:
        db.register("rows", rows)
        db.execute(f"""COPY (
            SELECT make_timestamp(time * 1000000) AS time, 'u' || "user" AS user_id, 's' || session AS session_id,
                'i' || item AS item_id, {OUTCOMES[name]}, if(is_random, 'random', 'logged') AS exposure FROM rows
        ) TO {literal(str(folder / name / f"{monday_of(week)}{suffix}"))}""")


def monday_of(week: int) -> date:
    return (FIRST_MONDAY + timedelta(weeks=week)).date()
