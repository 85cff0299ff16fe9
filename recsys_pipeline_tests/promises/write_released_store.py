"""Writes the archive of a release's store: `python write_released_store.py FOLDER store-COMMIT.tar.xz`.

Run it with that release, and commit the archive. The store records FOLDER, so choose one that says nothing about you.
It has an earlier fold, an opened seal, online results and an export. `expected/` holds every table as that release gave it.
"""

import os
import random
import socket
import sys
import tarfile
from datetime import datetime, timedelta
from pathlib import Path

from typer.testing import CliRunner

from recsys_pipeline.cli.main import app

STUDY = """hypotheses = ["item_knn beats popular"]
[log]
path = "log*.csv"
columns = { user = "user_id", item = "item_id", time = "time" }
[split]
folds = 1
sealed = true
min_known_queries = 5
[evaluation]
k = [3]
iqr_coefs = [1.5]
[verdict]
baseline = "popular"
[online]
path = "results.csv"
[export]
k = 2
similar = true
[[models]]
family = ["popular", "item_knn"]
[[models]]
family = "als"
factors = 2
"""


def recsys(*arguments):
    done = CliRunner().invoke(
        app, [arguments[0], "study.toml", *arguments[1:], "--store", "store"], catch_exceptions=False
    )
    assert done.exit_code == 0, done.stderr
    return done.stdout


def anonymous(member):
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    socket.gethostname = lambda: "shop"  # Dagster's runs record it
    archive = Path(sys.argv[2]).absolute()
    Path(sys.argv[1], "expected").mkdir(parents=True)
    os.chdir(sys.argv[1])
    rng, monday = random.Random(0), datetime(2024, 1, 1)
    events = [
        (f"u{user}", f"g{user % 3}-{item}", monday + timedelta(seconds=int(35 * 8640 * (place + rng.random()))))
        for user in range(30)
        for place, item in enumerate(rng.sample(range(12), 10))
    ]
    Path("study.toml").write_text(STUDY)
    for name, is_late in (("log.csv", False), ("log-week-5.csv", True)):
        lines = [f"{user},{item},{time}\n" for user, item, time in events if ((time - monday).days >= 28) == is_late]
        Path(name).write_text("user_id,item_id,time\n" + "".join(lines))
        recsys("run")
    recsys("freeze")
    Path("results.csv").write_text("variant,users,conversions\npopular,20000,400\nitem_knn,20000,800\n")
    recsys("run")
    for table in recsys("query", "SHOW TABLES", "--history").split()[1:]:
        Path("expected", f"{table}.csv").write_text(recsys("query", f"FROM {table} ORDER BY ALL", "--history"))
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(".", filter=anonymous)
