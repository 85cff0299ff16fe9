"""Simulated logs of several sizes and shapes, each from its files and an empty store to the report."""

import argparse
import csv
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import scale_logs
from harness import RECSYS, measure, print_table

LOGS = {
    "small": scale_logs.small,
    "one-file": partial(scale_logs.days, daily=False),
    "daily-files": partial(scale_logs.days, daily=True),
    "shop-5m": partial(scale_logs.shop, users=100_000),
    "shop-52m": partial(scale_logs.shop, users=1_000_000),
    "catalogue": scale_logs.catalogue,
}
COUNTS = """SELECT count(*), count(DISTINCT user_id), count(DISTINCT item_id), (SELECT sum(queries) FROM folds),
(SELECT count(*) FROM trials WHERE status = 'fitted') FROM events"""


def run(study: Path) -> list[object]:
    with tempfile.TemporaryDirectory() as store:
        measured = measure(*RECSYS, "run", study, "--store", store, "--json")
        _, counts = csv.reader(measure(*RECSYS, "query", study, COUNTS, "--store", store).stdout.splitlines())
    return [*counts, measured.seconds, measured.peak_gb]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=LOGS, help=", ".join(LOGS))
    parser.add_argument("--keep", type=Path, help="a folder in which the logs are kept for the next run")
    options, rows = parser.parse_args(), []
    for name in options.logs:
        with tempfile.TemporaryDirectory() as scratch:
            study = (options.keep or Path(scratch)).absolute() / name / "study.toml"
            if not study.exists():
                study.parent.mkdir(parents=True, exist_ok=True)
                with ProcessPoolExecutor(1) as aside:  # so that its memory is given back
                    aside.submit(LOGS[name], study.parent).result()
            rows.append([name, *run(study)])
            print(rows[-1], file=sys.stderr)
    print_table(["log", "events", "users", "items", "queries", "fits", "seconds", "peak GB"], rows)
