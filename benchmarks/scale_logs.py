"""The simulated logs of scale.py. Each function writes its files and a study.toml into a folder."""

from pathlib import Path

import duckdb

from recsys_pipeline.simulation.files import write_shop
from recsys_pipeline.simulation.shop import Shop, ShopSettings

LOG = """[log]
path = "events"
columns = { user = "user_id", item = "item_id", time = "time" }
"""
THREE_MODELS = """[[models]]
family = ["popular", "item_knn", "als"]
"""
SHOP = """[log]
path = "events"
columns = { user = "user_id", item = "item_id", time = "time", event = "event" }
# The test week keeps a share of its users, so that there are about a tenth as many queries as users.
where = "time < '2024-05-13' OR hash(user_id) % 9 < 2"
[split]
folds = 1
holdout = false
last_window = 2024-05-13
[[models]]
family = "popular"
days = [7, 28, 365]
[[models]]
family = "item_knn"
weighting = "bm25"
neighbours = [10, 50, 100, 200]
[[models]]
family = "pure_svd"
factors = [16, 32]
[[models]]
family = "als"
factors = 16
iterations = 5
"""
CATALOGUE = """where = "time < '2024-05-13' OR hash(user_id) % 20 = 0"
[items]
path = "items.csv"
columns = { item = "item_id", title = "title", categories = "categories" }
[split]
folds = 1
holdout = false
last_window = 2024-05-13
"""


def events_sql(events: int, users: int, items: int, days: int) -> str:
    """Each user keeps to one shelf of up to 1,000 items, and prefers its first ones."""
    shelf = min(items, 1000)
    return f"""SELECT 'u' || user AS user_id,
            'i' || hash(user, 1) % {items // shelf} * {shelf} + floor({shelf} * draw ** 2)::BIGINT AS item_id,
            TIMESTAMP '2024-01-01' + to_seconds(range * {days * 86400} // {events}) AS time
        FROM (SELECT range, hash(range) % {users} AS user, hash(-1 - range) / 2 ** 64 AS draw FROM range({events}))"""


def shop(folder: Path, users: int) -> None:
    settings = ShopSettings(users=users, items=100_000, weeks=20, sessions_per_week=1.1)
    write_shop(Shop(settings), folder, ".parquet", impressions=False)
    (folder / "study.toml").write_text(SHOP)


def small(folder: Path) -> None:
    _one_file(folder, events_sql(4000, users=300, items=200, days=84), "log.csv")
    (folder / "study.toml").write_text(LOG + THREE_MODELS)


def catalogue(folder: Path) -> None:
    """A million items have events, and the item table lists four million more."""
    _one_file(folder, events_sql(21_000_000, users=500_000, items=1_000_000, days=140), "log.parquet")
    duckdb.execute(f"""COPY (SELECT 'i' || range AS item_id, 'Item ' || hash(range) AS title,
        'c' || range % 40 || '|s' || range // 1000 AS categories FROM range(5000000)) TO '{folder}/items.csv'""")
    (folder / "study.toml").write_text(LOG + CATALOGUE + THREE_MODELS)


def days(folder: Path, daily: bool) -> None:
    """1,000 days of 5,000 events."""
    events = events_sql(5_000_000, users=100_000, items=10_000, days=1000)
    if daily:
        (folder / "events").mkdir()
        log = duckdb.sql(events).df()
        for day, rows in log.groupby(log.time.dt.date):
            rows.to_csv(folder / "events" / f"{day}.csv", index=False)
    else:
        _one_file(folder, events, "log.csv")
    (folder / "study.toml").write_text(LOG + "[split]\nfolds = 1\nholdout = false\n" + THREE_MODELS)


def _one_file(folder: Path, events: str, name: str) -> None:
    (folder / "events").mkdir()
    duckdb.execute(f"COPY ({events}) TO '{folder}/events/{name}'")
