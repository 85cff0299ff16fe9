"""A user's program against release c6c54d6. It uses what that release added to the public interface.

Run it in an empty folder. Later releases may add to it, and must never change what it asserts.
"""

import json
import random
import socket
import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import dagster as dg
import duckdb
import httpx
import numpy as np
import pandas as pd
import psutil

from recsys_pipeline import (
    NO_OPINION,
    Config,
    EventLog,
    FittedModel,
    OpenStudy,
    Recommender,
    StudyComponent,
    StudyResource,
    check_recommender,
    evaluate,
    open_study,
    study_definitions,
)

RECSYS = [sys.executable, "-m", "recsys_pipeline"]
BARRED = "i0-0"

STUDY = """
[log]
path = "shop.duckdb"
query = "FROM orders"
columns = { user = "customer", item = "sku", time = "time", event = "kind", revenue = "price" }

[items]
path = "products.txt"
format = "csv"
quote = '"'
columns = { item = "sku", available_from = "launched", available_until = "retired" }
eligible = "adult = 'no'"

[relevance]
targets = ["purchase"]

[split]
folds = 1
holdout = false
min_known_queries = 5

[evaluation]
k = [10]
iqr_coefs = [1.5]

[verdict]
baseline = "popular"
arms = 2

[online]
path = "results.csv"

[export]
variants = ["mine"]
k = 3
similar = true

[compute]
workers = 1
time_limit = "10 minutes"

[automation]
backfill_from = 2024-01-15

[[models]]
family = "popular"

[[models]]
family = "ease"
name = "mine"
"""

# The new families and adjustments. They are expanded and checked, and not fitted.
FAMILIES = {
    "user_knn": {"neighbours": 5, "idf": 1, "damping": 0.5},
    "rp3beta": {"alpha": 1, "beta": 0.5, "neighbours": 5},
    "sparse_ease": {"regularization": 1, "neighbours": 5},
    "slim": {"l1": 0.1, "l2": 1, "neighbours": 5, "iterations": 2},
    "habit": {"half_life_days": 7, "trend": 1},
    "tifu_knn": {"neighbours": 5},
    "session_knn": {"neighbours": 5},
    "bert4rec": {"factors": 8, "mask_share": 0.2},
    "hstu": {"factors": 8},
    "item_knn": {"train_weeks": 2, "half_life_days": 7, "popularity_penalty": 0.5},
    "blend": {"variants": ["popular", "mine"], "rank_offset": 5},
}

TABLES = {
    "row_counts": "source file read rejected left_out",
    "id_joins": "role source other ids share",
    "folds": "repeat_targets ineligible_targets unavailable_targets",
    "targets": "revenue",
    "variants": "unnamed_id",
    "shortlist": "forecast chance_best role reason",
    "lifts": "variant baseline segment level metric k value baseline_value lift low high queries p_value finding",
    "forecast": "variant value low high chance_best tested",
    "experiments": "experiment variant control value control_value lift low high p_value finding",
    "export": "variant user_id rank item_id score fallback",
    "similar_items": "variant item_id rank similar_item_id score",
    "history": "fold role variant value low high lift standard_error known_queries",
}


class Settings(Config):
    days: float = 30.0


class BuyItAgain(Recommender):
    Config = Settings

    def fit(self, train):
        assert isinstance(train.log, EventLog) and len(train.eligible) == train.n_items
        assert len(train.log.item) == len(train.log.value) == len(train.log.weight) == len(train.log)
        self.usual = train.log.counts("purchase").sum(axis=0) / len(train.log)

    def score(self, queries):
        log = queries.log
        age = (queries.asked_at[log.row] - log.time) / np.timedelta64(1, "D")
        scores = log.totals((log.event == "purchase") * 0.5 ** (age / self.config.days)).toarray() + self.usual
        return np.where(scores > 0, scores, NO_OPINION)


def recsys(*arguments):
    done = subprocess.run([*RECSYS, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_files():
    rng, monday = random.Random(0), datetime(2024, 1, 1)
    events = [
        (f"u{user}", f"i{user % 4}-{item}", monday + timedelta(days=2.8 * (place + rng.random())), "purchase", 2.0)
        for user in range(80)
        for place, item in enumerate(rng.sample(range(12), 10))
    ]
    orders = pd.DataFrame(events, columns=["customer", "sku", "time", "kind", "price"])
    with duckdb.connect("shop.duckdb") as db:
        db.from_df(orders).create("orders")
    products = pd.DataFrame({"sku": sorted(set(orders.sku)), "launched": "2023-01-01", "retired": "2030-01-01"})
    products.assign(adult=np.where(products.sku == BARRED, "yes", "no")).to_csv("products.txt", index=False)
    Path("results.csv").write_text("variant,users,conversions\npopular,20000,400\nmine,20000,800\n")
    Path("study.toml").write_text(STUDY)


def use_a_study():
    study = open_study("study.toml", store="store")
    assert isinstance(study, OpenStudy) and list(study.run().variant) == ["mine", "popular"]
    assert set(TABLES) <= set(study.tables()) and len(study.table("shortlist"))
    for table, columns in TABLES.items():
        assert set(columns.split()) <= set(study.query(f"FROM {table}")), table
    assert study.compare("mine", "popular").low.min() > 0
    summary = json.loads(recsys("run", "study.toml", "--store", "store", "--json"))
    assert (summary["decision"], summary["baseline"], summary["leader"]) == ("ship", "popular", "mine")
    assert {"lift", "shortlist"} <= set(summary)

    model = study.model("mine")
    lists = model.recommend(["u1"], k=2)
    assert isinstance(model, FittedModel) and all(item.startswith("i1-") for item in lists.item_id)
    assert not set(lists.item_id) & set(model.recommend(["u1"], k=2, exclude=lists.item_id).item_id)
    assert list(model.recommend(["u1"], only=["i2-1", BARRED]).item_id) == ["i2-1"]
    assert all(item.startswith("i1-") for item in model.similar_items("i1-1", k=3).similar_item_id)


def export_and_serve():
    study = ["study.toml", "--store", "store"]
    recsys("export", *study, "--k", 2, "--output", "lists.parquet")
    lists = pd.read_parquet("lists.parquet")
    assert len(lists) == 160 and BARRED not in set(lists.item_id) and set(TABLES["export"].split()) <= set(lists)
    recsys("export", *study, "--variant", "mine", "--similar", "--output", "similar.csv.gz")
    assert set(TABLES["similar_items"].split()) <= set(pd.read_csv("similar.csv.gz"))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    process = psutil.Popen([*RECSYS, "serve", *study, "--latest", "--variant", "mine", "--port", str(port)])
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client:
            deadline, health = time.monotonic() + 300, None
            while not health:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
                with suppress(httpx.TransportError):
                    health = client.get("/health").json()
            request = {"user_id": "u1", "only": ["i2-1", "i2-2"], "exclude": ["i2-2"]}
            items = client.post("/recommend", json=request).json()["items"]
            assert health["fold"] == "latest" and [item["item_id"] for item in items] == ["i2-1"]
    finally:
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def name_the_new_families():
    entries = [
        f'[[models]]\nfamily = "{family}"\n' + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for family, keys in FAMILIES.items()
    ]
    Path("families.toml").write_text(STUDY.replace("[split]", "[split]\nrepeats = true") + "".join(entries))
    steps = json.loads(recsys("run", "families.toml", "--dry-run", "--json"))["steps"]
    assert sum(step["fits"] or 0 for step in steps) > len(FAMILIES)


def judge_lists():
    test = pd.DataFrame({"user_id": range(200), "item_id": [user % 20 for user in range(200)]})
    old = pd.DataFrame({"user_id": range(200), "item_id": [[0, 1, 2]] * 200})
    new = pd.DataFrame({"user_id": range(200), "item_id": [[user % 10, 18, 19] for user in range(200)]})
    result = evaluate({"old": old, "new": new}, test, k=3)
    board = result.leaderboard(baseline="old", objective={"metric": "recall", "k": 3})
    assert list(board.variant) == ["new", "old"] and np.allclose(board.value, [0.6, 0.15])
    assert any("new" in sentence for sentence in result.verdict(baseline="old"))
    result.report("report.html", baseline="old")
    assert "<html" in Path("report.html").read_text(encoding="utf-8")


def join_a_deployment():
    orders = dg.AssetSpec("orders")
    shop = study_definitions("study.toml", store="store", key_prefix="shop", upstream=[orders])
    definitions = dg.Definitions.merge(dg.Definitions([orders]), shop)
    dg.Definitions.validate_loadable(definitions)
    names = {key.to_user_string() for key in definitions.resolve_all_asset_keys()}
    assert {f"shop/{name}" for name in ("id_joins", "lifts", "forecast", "history", "export", "repeats")} <= names
    assert definitions.resolve_job_def("shop_update_study") and definitions.resolve_sensor_def("shop_new_log_files")
    assert definitions.resolve_assets_def(["shop", "metrics"]).partitions_def.has_partition_key("2024-01-15")
    resource = shop.resources["shop_recsys_study"]
    assert isinstance(resource, StudyResource) and len(resource.table("leaderboard")) == 2
    assert resource.query("SELECT variant FROM leaderboard WHERE rank = 1").variant.item() == "mine"
    attributes = {"study": "study.toml", "store": "store", "key_prefix": "shop", "upstream": ["orders"]}
    assert StudyComponent.from_attributes_dict(attributes=attributes).key_prefix == "shop"


if __name__ == "__main__":
    write_files()
    check_recommender(BuyItAgain, days=14)
    judge_lists()
    name_the_new_families()
    use_a_study()
    export_and_serve()
    join_a_deployment()
    print("The released interface holds.")
