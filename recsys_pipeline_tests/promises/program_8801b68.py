"""A user's program against release 8801b68. It uses every public name, flag, study key, table and route of it.

Run it in an empty folder. Later releases may add to it, and must never change what it asserts.
"""

import csv
import json
import os
import random
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import pandas as pd
import psutil

from recsys_pipeline import NO_OPINION, Config, Queries, Recommender, Result, Training, UserError, evaluate

RECSYS = [sys.executable, "-m", "recsys_pipeline"]

OWN_MODEL = """
import numpy as np
from recsys_pipeline import NO_OPINION, Config, Queries, Recommender, Training

class Settings(Config):
    power: float = 1.0

class Together(Recommender):
    Config = Settings
    needs_positives = False
    runtime = "numpy"

    def memory(self, size):
        return size.users + size.items + size.pairs + size.events

    def fit(self, train):
        assert isinstance(train, Training) and train.seen.shape == (train.n_users, train.n_items)
        assert (len(train.user_ids), len(train.item_ids)) == train.positives.shape
        assert len(train.popularity) == train.items.num_rows
        self.together = (train.positives.T @ train.positives).power(self.config.power).toarray()

    def score(self, queries):
        assert isinstance(queries, Queries) and len(queries.ids) == len(queries.user) == queries.seen.shape[0]
        scores = queries.positives @ self.together
        return np.where(scores > 0, scores, NO_OPINION)

    def state(self):
        return {"together": self.together}

    def restore(self, train, state):
        self.together = state["together"]
"""

STUDY = """
title = "Every key"
hypotheses = ["ease wins"]

[log]
path = ["logs"]
files = ["*.csv"]
header = ["who", "visit", "what", "at", "kind", "stars", "shown", "liked"]
delimiter = ","
encoding = "utf-8"
derive = { sku = "what" }
where = "who != 'robot'"
drop_duplicates = true
extra = ["liked"]
by_file = { "*.tsv" = { delimiter = "\\t" } }
columns = { user = "who", session = "visit", item = "sku", time = "at", event = "kind", value = "stars", exposure = "shown" }
events = { pv = "view" }
time_format = "%Y-%m-%d %H:%M:%S"
timezone = "UTC"
start = 2024-01-01
end = 2024-02-05
session_gap = "30 minutes"
max_rejected_share = 0.05

[items]
path = "items.csv"
columns = { item = "item_id", title = "title", text = "title", categories = "categories", vector = "vector" }

[users]
path = "users.csv"
columns = { user = "user_id" }
extra = ["age"]

[[tests]]
kind = "random"
path = "random.csv"
columns = { user = "user_id", item = "item_id", event = "kind", value = "stars", time = "at" }

[relevance]
events = ["view", "purchase"]
min_value = 2
weights = { purchase = 2.0 }

[split]
protocol = "window"
folds = 1
holdout = true
window_weeks = 1
last_window = 2024-01-22
repeats = false
cold_users = "keep"
horizon = "24 hours"
session_share = 1.0
test_share = 0.2
seed = 0
min_known_queries = 5
train_on_random = false
sealed = true

[evaluation]
k = [3, 10]
iqr_coefs = [0, 1.5]
objective = { metric = "ndcg", k = 10, iqr_coef = 1.5, test = "logged" }
min_values = [4]
strata = "categories"
horizons = []
beam_widths = [10]
sample_seed = 1

[verdict]
converged_share = 0.0
pareto = ["precision", "serendipity"]
sampling_seeds = 3
seed = 1

[online]
path = "online.csv"
method = "ranks"

[search]
method = "random"
trials = 2
seed = 0

[impressions]
labels = ["liked"]
numeric = ["age"]
mix_random = false

[serving]
variant = "ease"
clients = 1
max_queries = 20
max_p99_ms = 60000
max_failure_share = 0
max_empty_share = 0

[compute]
workers = 1
memory_gb = 4

[automation]
watch = false
settle = "1 minute"

[[rankers]]
family = "click_rate"

[[models]]
family = ["popular", "ease", "together:Together"]

[[models]]
family = "als"
factors = 4
alpha = 10

[[models]]
family = "lists"
path = "lists.csv"

[[models]]
family = "item_knn"
neighbours = { low = 2, high = 20, log = true }
"""

# Every family with every parameter. They are expanded and checked, and not fitted.
LOOP = {"epochs": 2, "batch_size": 8, "learning_rate": 0.1, "weight_decay": 0.1, "validation_share": 0.2}
LOOP |= {"patience": 1, "device": "cpu", "seed": 1}
CONTENT = {"source": "text", "dimensions": 8, "encoder": "a-model"}
SEQUENCE = LOOP | {"factors": 8, "blocks": 1, "heads": 1, "max_length": 5, "dropout": 0.1}
NETWORK = LOOP | {"factors": 4, "hidden": 4, "id_dropout": 0.1}
TREES = {"trees": 5, "leaves": 4, "learning_rate": 0.1}
QUOTAS = {f"{source}_quota": 10 for source in ("own", "graph", "content", "popular")}
FAMILIES = {
    "models": {
        "random": {"seed": 1},
        "popular": {"days": 7},
        "item_knn": {"weighting": "bm25", "neighbours": 5, "k1": 1, "b": 0.5},
        "ease": {"regularization": 1},
        "pure_svd": {"factors": 2},
        "als": {"factors": 2, "regularization": 1, "alpha": 1, "iterations": 1},
        "bpr": {"factors": 2, "learning_rate": 0.1, "regularization": 0.1, "iterations": 1},
        "content": CONTENT,
        "recent_items": {},
        "item_graph": dict.fromkeys(["neighbours", "half_life_days", "co_view", "co_purchase", "view_to_purchase", "damping"], 1),
        "two_stage": QUOTAS | TREES | {"ranker_days": 7, "half_life_days": 7, "min_queries": 5, "max_queries": 50},
        "two_tower": LOOP | CONTENT | {"logq": False, "temperature": 1, "factors": 4, "max_length": 5, "content": True},
        "sasrec": SEQUENCE | {"negatives": 4},
        "semantic_id": SEQUENCE | CONTENT | {"levels": 1, "codes": 4, "beam_width": 9, "exact": True, "shuffle_codes": True},
        "lists": {"path": "lists.csv", "variant": "theirs"},
    },
    "rankers": {
        "click_rate": {},
        "logistic": {"regularization": 1},
        "lightgbm": TREES | {"validation_share": 0.2},
        "two_tower": NETWORK,
        "dcn_v2": NETWORK | {"cross_layers": 1},
        "din": NETWORK,
        "mmoe": NETWORK | {"experts": 2},
    },
}  # fmt: skip

BOARD = (
    "rank variant value low high distinguishable gap gap_low gap_high p_value detectable seeds seed_spread "
    "seeds_agree known_queries unknown_queries full_value holdout_value exploratory"
)
EVENT = "time user_id session_id item_id event value exposure"
TABLES = {
    "events": EVENT,
    "raw_events": EVENT,
    "test_events": EVENT,
    "rejected": "file line reason",
    "items": "item_id title text categories vector",
    "users": "user_id extra_age",
    "folds": "fold role train_events queries known_queries unknown_queries targets test_start test_end",
    "queries": "fold query_id known user_id time",
    "targets": "fold test query_id item_id value time",
    "variants": "variant kind family params",
    "trials": "fold variant status reason",
    "search": "trial variant value",
    "recommendations": "fold variant query_id rank item_id score fallback pool",
    "metrics": "fold variant test view iqr_coef metric k value queries test_share weight level",
    "leaderboard": BOARD,
    "ranker_leaderboard": BOARD,
    "leaderboard_folds": "fold role kind rank variant value low high distinguishable known_queries unknown_queries",
    "shortlist": "variant rank value low high distinguishable overlap",
    "verdict": "place topic sentence",
    "convergence": "variant precision converged",
    "pareto": "variant x_metric x y_metric y on_front wins_at",
    "winners": "iqr_coef variant value",
    "bias_curves": "metric k iqr_coef test_share popularity serendipity",
    "sampling": "seed iqr_coef winner queries dropped_queries",
    "alignment": "metric k iqr_coef spearman pearson p_value verdict held_out_agreement change",
    "alignment_configurations": "metric k iqr_coef spearman pearson best stability chosen",
    "test_comparison": "tau slope r_squared detectable",
    "gap_changes": "variant other change low high p_value seeds_agree reversal",
    "test_places": "variant first_value second_value first_place second_place",
    "power": "kind quantity users standard_error detectable",
    "seal": "fold variant exploratory reason",
    "seal_log": "time event detail",
    "replay": "fold variant clients kind queries p50_ms p95_ms p99_ms failure_share empty_share fallback_share mismatch_share",
}


def recsys(*arguments, status=0):
    done = subprocess.run([*RECSYS, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def rows(text):
    return list(csv.DictReader(text.splitlines()))


@contextmanager
def server(command, route):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    arguments = [*RECSYS, *command, "--store", "store", "--host", "127.0.0.1", "--port", str(port)]
    process = psutil.Popen(arguments, stdout=subprocess.DEVNULL)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client:
            deadline = time.monotonic() + 300
            while True:
                assert process.poll() is None and time.monotonic() < deadline
                with suppress(httpx.TransportError):
                    client.get(route).raise_for_status()
                    break
                time.sleep(0.2)
            yield client
    finally:
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def write_files():
    rng, monday, events, drawn = random.Random(0), datetime(2024, 1, 1), [], []
    for user in range(80):
        for place, item in enumerate(rng.sample(range(12), 10)):
            at = monday + timedelta(seconds=int(28 * 8640 * (place + rng.random())))
            kind, stars = rng.choice(["pv", "purchase"]), rng.randint(1, 5)
            events.append(
                (f"u{user}", f"s{user}-{place}", f"i{user % 3}-{item}", at, kind, stars, "logged", stars // 5)
            )
            drawn.append((f"u{user}", f"i{rng.randrange(3)}-{item}", "view", rng.randint(1, 5), at))
    Path("logs").mkdir()
    log = pd.DataFrame(events, columns=["user_id", "session", "item_id", "time", "event", "rating", "shown", "liked"])
    log.to_csv("logs/log.csv", index=False, header=False)
    pd.DataFrame(drawn, columns=["user_id", "item_id", "kind", "stars", "at"]).to_csv("random.csv", index=False)
    ids = sorted(set(log.item_id))
    items = {"item_id": ids, "title": ids, "categories": [item[:2] for item in ids], "vector": "[0.1, 0.2]"}
    pd.DataFrame(items).to_csv("items.csv", index=False)
    pd.DataFrame({"user_id": [f"u{user}" for user in range(80)], "age": range(80)}).to_csv("users.csv", index=False)
    log.assign(variant="theirs", score=log.rating)[["user_id", "item_id", "score", "variant"]][::3].to_csv(
        "lists.csv", index=False
    )
    log[["user_id", "item_id", "rating"]].to_csv("test.csv", index=False)
    Path("online.csv").write_text(
        "variant,users,conversions\npopular,900,10\nease,900,40\nals-alpha=10-factors=4,900,30\n"
    )
    Path("together.py").write_text(OWN_MODEL)
    Path("study.toml").write_text(STUDY)  # fmt: skip


def use_python():
    lists = pd.DataFrame({"user_id": 1, "item_id": ["a", "x", "b"], "rank": [1, 2, 3]})
    test = pd.DataFrame({"user_id": [1, 1, 2], "item_id": ["a", "b", "c"], "rating": [5, 1, 5]})
    items = pd.DataFrame({"item_id": ["a", "b", "c", "x"], "categories": ["p", "p|q", "q", "q"]})
    views = ["full", "iqr", "iqr_sampled", "min_value"]
    options = {"k": [3], "iqr_coefs": [0, 1.5], "min_values": [4], "views": views, "stratify": True, "sample_seed": 1}
    result = evaluate({"ours": lists}, test, test, items, **options)
    assert isinstance(result, Result) and isinstance(result.warnings, list)
    assert (result.known_queries, result.unknown_queries) == (2, 0)
    assert set(result.metrics.view) == set(views)
    assert result.metrics.query("view == 'full' and metric == 'recall'").value.item() == 0.5
    by_query = result.per_query(metric="recall", k=3, iqr_coef=1.5, sampled=True)
    assert list(by_query) == ["variant", "query_id", "value", "weight"] and list(by_query.value) == [1, 0]
    assert list(result.debiased_test(iqr_coef=1.5)) == ["query_id", "item_id", "weight", "kept"]
    assert set(evaluate(recommendations=lists, test=test, train=None, items=None).metrics.variant) == {"model"}
    try:
        evaluate(lists, test.drop(columns="item_id"))
    except UserError as error:
        assert isinstance(error, ValueError)
    else:
        raise AssertionError("a test without items was accepted")
    assert float("-inf") == NO_OPINION and Config().seed == 0 and Recommender.Config is Config
    assert isinstance(Training, type) and isinstance(Queries, type)


def use_commands_without_a_study():
    given = ["evaluate", "--recommendations", "lists.csv", "--test", "test.csv"]
    more = ["--train", "test.csv", "--items", "items.csv", "--k", 3, "--k", 5, "--min-value", 4, "--stratify"]
    metrics = rows(recsys(*given, *more, "--sample-seed", 1, "--iqr-coef", 0))
    assert {"ndcg", "diversity", "novelty"} <= {row["metric"] for row in metrics}
    assert len(rows(recsys(*given, "--per-query", "ndcg@10"))) == 80
    assert "kept" in rows(recsys(*given, "--debiased-test"))[0]
    header = ["--header", "who,visit,what,at,kind,stars,shown,liked", "--time-format", "%Y-%m-%d %H:%M:%S"]
    columns = ["--column", "user=who", "--column", "item=what", "--column", "time=at"]
    recsys("init", "logs", "--output", "guessed.toml", *header, *columns)
    assert 'item = "what"' in Path("guessed.toml").read_text()
    pd.read_csv("random.csv").rename(columns={"at": "datetime", "stars": "weight"}).to_csv("rectools.csv", index=False)
    recsys("init", "rectools.csv", "--preset", "rectools", "--output", "families.toml")
    entries = [
        f'[[{section}]]\nfamily = "{family}"\n' + "".join(f"{key} = {json.dumps(v)}\n" for key, v in keys.items())
        for section, families in FAMILIES.items()
        for family, keys in families.items()
    ]
    Path("families.toml").write_text(Path("families.toml").read_text() + "".join(entries))
    steps = json.loads(recsys("run", "families.toml", "--dry-run", "--json"))["steps"]
    assert {"asset", "partitions", "reason", "fits", "gb"} <= set(steps[0])
    assert {"--store", "--scale"} <= set(recsys("demo", "--help").split())
    recsys("run", "no-such.toml", status=2)


def use_a_study():
    study = ["study.toml", "--store", "store"]
    assert "Frozen" in recsys("freeze", *study)
    counts = json.loads(recsys("run", *study, "--json"))
    assert (counts["fitted"], counts["failed"]) == (0, 0) and counts["reused"] and Path(counts["report"]).is_file()
    assert rows(recsys("replay", *study, "--variant", "ease", "--clients", 1))[0]["failure_share"] == "0.0"
    each_table = [
        f"(SELECT count(*) FROM (SELECT {', '.join(names.split())} FROM {table}))" for table, names in TABLES.items()
    ]
    assert len(rows(recsys("query", *study, f"SELECT {', '.join(each_table)}", "--history"))) == 1
    variants = {row["variant"] for row in rows(recsys("query", *study, "FROM variants"))}
    named = {
        "popular",
        "together:Together",
        "als-alpha=10-factors=4",
        "lists-path=lists.csv-variant=theirs",
        "click_rate_ranker",
    }
    assert named <= variants
    Path("offline.csv").write_text(recsys("query", *study, "FROM metrics WHERE k NOT NULL"))
    files = ["--offline", "offline.csv", "--online", "online.csv"]
    aligned = json.loads(recsys("align", *files, "--method", "predicted", "--converged-share", 0, "--json"))
    assert {"metric", "k", "iqr_coef", "spearman", "pearson", "p_value", "verdict", "tied"} <= set(aligned)
    assert "Would free" in recsys("clean", *study, "--history", "--dry-run")  # fmt: skip


def use_the_routes():
    with server(["serve", "study.toml", "--variant", "together:Together"], "/health") as client:
        assert client.get("/health").json().items() >= {"variant": "together:Together", "fold": "2024-01-22"}.items()
        event = {"item_id": "i0-1", "event": "view", "value": 5, "time": "2024-01-23T10:00:00Z"}
        answer = client.post("/recommend", json={"user_id": "u0", "session_id": "s", "events": [event], "k": 2}).json()
        assert {"items", "fallback", "unknown_user", "unknown_items", "variant"} <= set(answer)
        assert len(answer["items"]) == 2 and {"item_id", "score", "fallback"} <= set(answer["items"][0])
        assert client.post("/recommend", json={"k": 0}).status_code == 422
        assert client.get("/docs").status_code == 200 and "/recommend" in client.get("/openapi.json").json()["paths"]


def use_dagster():
    query = """{ repositoriesOrError { ... on RepositoryConnection { nodes {
        jobs { name } sensors { name } schedules { name } assetNodes { assetKey { path } } } } } }"""
    with server(["ui", "study.toml"], "/server_info") as client:
        (found,) = client.post("/graphql", json={"query": query}).json()["data"]["repositoriesOrError"]["nodes"]
    names = {entry["name"] for kind in ("jobs", "sensors", "schedules") for entry in found[kind]}
    assert {"update_study", "new_log_files", "new_online_results", "weekly_update"} <= names
    assets = (
        "log_files items users further_tests raw_events sessions folds variants search trained_variants trained_rankers "
        "recommendations seal metrics ranker_metrics calibration alignment leaderboard tradeoffs test_comparison power "
        "verdict replay report"
    )
    assert set(assets.split()) <= {"/".join(node["assetKey"]["path"]) for node in found["assetNodes"]}
    environment = os.environ | {"RECSYS_STUDY": "study.toml", "RECSYS_STORE": "store"}
    subprocess.run([sys.executable, "-c", "from recsys_pipeline.definitions import defs"], env=environment, check=True)


if __name__ == "__main__":
    write_files()
    use_python()
    use_commands_without_a_study()
    use_a_study()
    use_the_routes()
    use_dagster()
    print("The released interface holds.")
