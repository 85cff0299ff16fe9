"""Writes the archive of a store for a new format: `python write_released_store.py FOLDER ARCHIVE`.

Run it with the release that introduces the format, and commit the archive. `format-1.tar.xz` is from 8801b68.
The store has an earlier fold in its history and an opened seal. `expected/` holds every table as that release gave it.
"""

import os
import random
import subprocess
import sys
import tarfile
from datetime import datetime, timedelta
from pathlib import Path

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
[[models]]
family = ["popular", "item_knn"]
[[models]]
family = "als"
factors = 2
"""


def recsys(*arguments):
    command = [sys.executable, "-m", "recsys_pipeline", arguments[0], "study.toml", *arguments[1:], "--store", "store"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def anonymous(member):
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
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
    recsys("run")
    for table in recsys("query", "SHOW TABLES", "--history").split()[1:]:
        Path("expected", f"{table}.csv").write_text(recsys("query", f"FROM {table} ORDER BY ALL", "--history"))
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(".", filter=anonymous)
