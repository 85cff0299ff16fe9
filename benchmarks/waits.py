"""How long users wait for everyday work. Each figure is that of a whole process.

python benchmarks/waits.py [init] [results] [skew] [ui]
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
from harness import DATA, RECSYS, measure, print_table

RETAIL = DATA / "online-retail" / "online_retail.csv.gz"
LEADER = "SELECT variant || ': ' || round(holdout_value, 4) FROM leaderboard WHERE rank = 1"
LOG = '[log]\npath = "{}"\ncolumns = {{ user = "user_id", item = "item_id", time = "time" }}\n'
ASSETS = "{ assetNodes { assetKey { path } isMaterializable assetMaterializations(limit: 1) { timestamp } } }"
LAUNCH = """mutation($params: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $params) { ... on LaunchBackfillSuccess { backfillId } } }"""
STATUS = "query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }"

Rows = Iterator[list[object]]


def run(name: str, study: Path, *options: object) -> list[object]:
    measured = measure(*RECSYS, "run", study, "--json", *options)
    return [name, measured.seconds, measured.cpu_seconds, measured.peak_gb]


def baskets(users: int = 2000, items: int = 2000, events: int = 40_000, weeks: int = 17) -> pd.DataFrame:
    """Simulated orders of four items each, in which every user leans towards a part of the catalogue."""
    rng = np.random.default_rng(0)
    user, second = (np.repeat(rng.integers(limit, size=events // 4), 4) for limit in (users, weeks * 7 * 86_400))
    item = (user % 20 * (items // 20) * (rng.random(events) < 0.7) + items * rng.random(events) ** 4) % items
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(second, "s")
    return pd.DataFrame({"user_id": user, "item_id": item.astype(int), "time": times})


def first_study(folder: Path) -> Rows:
    measure(*RECSYS, "init", RETAIL, "--output", study := folder / "retail.toml")
    yield run("the study that `init` writes for Online Retail", study)
    print("The leader, on the holdout:", measure(*RECSYS, "query", study, LEADER).stdout.splitlines()[-1])


def changed_results(folder: Path) -> Rows:
    text = (DATA.parent / "studies" / "retail-benchmark.toml").read_text().replace("../data", str(DATA))
    (study := folder / "tested.toml").write_text(text + '\n[online]\npath = "results.csv"\n')
    for conversions in (210, 290):
        rows = f"variant,users,conversions\npopular,10000,200\npure_svd,10000,{conversions}\npopular-days=14,10000,220"
        (folder / "results.csv").write_text(rows)
        row = run("a changed results file, among 150 variants", study)
    yield row


def skewed_log(folder: Path) -> Rows:
    base, rng = baskets(), np.random.default_rng(1)
    heavy = baskets(events=200_000).assign(user_id=-7, time=lambda rows: rows.time + pd.Timedelta(seconds=1))
    heavy["item_id"] = rng.permutation(heavy.item_id)
    everywhere = base.drop_duplicates(["user_id", "time"]).assign(item_id=10**6)
    logs = {"40,000 simulated events": base}
    logs["and a user with 200,000, and an item in every basket"] = pd.concat([base, heavy, everywhere])
    for number, (name, log) in enumerate(logs.items()):
        log.to_parquet(folder / f"{number}.parquet")
        study = folder / f"skew-{number}.toml"
        sweep = '[split]\nfolds = 1\nholdout = false\nrepeats = true\n[[models]]\nsweep = "repeat-purchases"\n'
        study.write_text(LOG.format(f"{number}.parquet") + sweep)
        yield run(name, study)


def materialize_all(folder: Path) -> Rows:
    baskets().to_parquet(folder / "small.parquet")
    models = '[automation]\nwatch = false\n[[models]]\nfamily = ["popular", "item_knn"]\n'
    (study := folder / "small.toml").write_text(LOG.format("small.parquet") + models)
    yield run("`recsys run` on two models and four months", study, "--store", folder / "by-command")
    with ui(study) as client:

        def ask(query: str, **variables: object) -> dict:
            return next(
                iter(client.post("/graphql", json={"query": query, "variables": variables}).json()["data"].values())
            )

        selection = [node["assetKey"] for node in ask(ASSETS) if node["isMaterializable"]]
        started = time.time()
        backfill = ask(LAUNCH, params={"assetSelection": selection, "allPartitions": True})["backfillId"]
        while (status := ask(STATUS, id=backfill)["status"]) == "REQUESTED":
            time.sleep(1)
        ended = time.time()
        assert status == "COMPLETED_SUCCESS", status
        (report,) = (node for node in ask(ASSETS) if node["assetKey"]["path"] == ["report"])
        made = int(report["assetMaterializations"][0]["timestamp"]) / 1000
    yield ["Materialize all on the same, to the report", made - started, "", ""]
    yield ["Materialize all on the same, to the backfill's end", ended - started, "", ""]


@contextmanager
def ui(study: Path) -> Iterator[httpx.Client]:
    """Once it has loaded the study and its daemon has settled."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*RECSYS, "ui", str(study), "--port", str(port)]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                time.sleep(10)
                with suppress(httpx.ConnectError):
                    if client.post("/graphql", json={"query": ASSETS}).json()["data"]["assetNodes"]:
                        break
            time.sleep(10)
            yield client
        finally:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


CASES = {"init": first_study, "results": changed_results, "skew": skewed_log, "ui": materialize_all}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        table = [row for name in sys.argv[1:] or CASES for row in CASES[name](Path(scratch))]
    print_table(["", "seconds", "processor seconds", "peak GB"], table)
