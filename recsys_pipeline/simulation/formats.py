"""The simulated shop in the formats of public data sets, for tests and benchmarks of their presets."""

from pathlib import Path

import numpy as np
import pandas as pd

from recsys_pipeline.simulation.files import item_table
from recsys_pipeline.simulation.shop import Shop
from recsys_pipeline.simulation.traffic import simulate_week
from recsys_pipeline.sql import connect, literal

CHINA = 8 * 3600  # seconds ahead of UTC, by which times move so that weeks start on its Mondays
DENSE_SHARE = 0.2


def write_coveo(shop: Shop, folder: Path) -> None:
    """Anonymous sessions. A product page gives two rows with one time, and some sessions begin with a search."""
    folder.mkdir(parents=True, exist_ok=True)
    items = item_table(shop)
    content = {"product_sku_hash": items.item_id, "description_vector": items.vector}
    content |= {"category_hash": items.categories.str.replace("|", "/"), "image_vector": "", "price_bucket": 1}
    pd.DataFrame(content).to_csv(folder / "sku_to_content.csv", index=False)
    with connect() as db:
        for week in range(shop.settings.weeks):
            db.register("week", simulate_week(shop, week).events)
            db.execute(f"{'INSERT INTO events' if week else 'CREATE TABLE events AS'} FROM week")
        db.execute(f"""
            COPY (
                SELECT 's' || session AS session_id_hash, if(page, 'pageview', 'event_product') AS event_type,
                    if(page, NULL, ['detail', 'add', 'purchase'][event + 1]) AS product_action,
                    if(page, NULL, 'i' || item) AS product_sku_hash, time * 1000 AS server_timestamp_epoch_ms,
                    'url' || item AS hashed_url
                FROM (SELECT *, false AS page FROM events UNION ALL SELECT *, true FROM events WHERE event = 0)
            ) TO {literal(str(folder / "browsing_train.csv"))};
            COPY (
                SELECT 's' || session AS session_id_hash, '[0.1, -0.2]' AS query_vector,
                    if(session % 20 = 0, '[''i' || arg_min(item, (time, item)) || ''']', NULL) AS clicked_skus_hash,
                    clicked_skus_hash AS product_skus_hash, min(time) * 1000 - 5000 AS server_timestamp_epoch_ms
                FROM events WHERE session % 10 = 0 GROUP BY session ORDER BY session
            ) TO {literal(str(folder / "search_train.csv"))}""")


def write_kuairand(shop: Shop, folder: Path, unbiased: bool = False) -> None:
    """With `unbiased`, the standard log is random exposure too, so no gap truly changes between the tests."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, shown = np.random.default_rng([shop.settings.seed, 3]), _impressions(shop)
    if unbiased:
        shown = shown[shown.is_random].assign(is_random=lambda rows: rng.random(len(rows)) < 0.5)
    rows = pd.DataFrame({"user_id": shown.user, "video_id": shown["item"], "time_ms": (shown.time - CHINA) * 1000})
    rows["is_click"] = shown.click.astype(int)
    rows["is_like"] = rows.is_click * (
        rng.random(len(rows)) < shop.buy_probability(*shown[["user", "item"]].to_numpy().T)
    )
    rows["long_view"] = rows.is_click * (rng.random(len(rows)) < 0.6)
    for name, part in rows.assign(is_rand=shown.is_random.astype(int), tab=1).groupby("is_rand"):
        part.to_csv(folder / f"log_{'random' if name else 'standard'}_simulated.csv", index=False)
    videos = {"video_id": np.arange(shop.settings.items), "author_id": shop.style, "tag": shop.category}
    fixed = dict.fromkeys(["video_type", "upload_type", "music_type"], "NORMAL")
    pd.DataFrame(videos | fixed | {"video_duration": shop.price * 1000}).to_csv(
        folder / "video_features_basic_simulated.csv", index=False
    )
    users = {"user_id": np.arange(shop.settings.users), "is_video_author": 1, "register_days_range": "730+"}
    users |= {f"onehot_feat{name}": shop.favourites[:, at % 3] for at, name in enumerate((0, 1, 2, 6))}
    pd.DataFrame(users).to_csv(folder / "user_features_simulated.csv", index=False)


def write_kuairec(shop: Shop, folder: Path) -> None:
    """Some users watch all of some videos. As in the real set, those pairs are not in the big matrix."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, shown = np.random.default_rng([shop.settings.seed, 4]), _impressions(shop)
    users = np.flatnonzero(rng.random(shop.settings.users) < DENSE_SHARE)
    videos = np.flatnonzero(rng.random(shop.settings.items) < 2 * DENSE_SHARE)
    user, video = (grid.ravel() for grid in np.meshgrid(users, videos))
    dense = pd.DataFrame({"user": user, "item": video, "time": shown.time.max()})
    dense["click"] = rng.random(len(user)) < shop.click_probability(user, video)
    big = shown[~(shown.user.isin(users) & shown["item"].isin(videos))]
    for name, matrix in (("big", big), ("small", dense)):
        columns = {"user_id": matrix.user, "video_id": matrix["item"], "timestamp": matrix.time - CHINA + 0.5}
        pd.DataFrame(columns | {"watch_ratio": 0.5 + 2 * matrix.click}).to_csv(
            folder / f"{name}_matrix.csv", index=False
        )
    ids = {"video_id": np.arange(shop.settings.items)}
    pd.DataFrame(ids | {"feat": [f"[{category}]" for category in shop.category]}).to_csv(
        folder / "item_categories.csv", index=False
    )
    pd.DataFrame(ids | {"caption": item_table(shop).title}).to_csv(folder / "kuairec_caption_category.csv", index=False)


def _impressions(shop: Shop) -> pd.DataFrame:
    return pd.concat([simulate_week(shop, week).impressions for week in range(shop.settings.weeks)], ignore_index=True)
