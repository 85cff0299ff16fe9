"""Simulated sessions in Coveo's format.

python benchmarks/sessions.py train     # 5 million events to two_stage's lists, and a replay of them
python benchmarks/sessions.py read      # reading and sessionizing 36 million events
python benchmarks/sessions.py quality   # two_stage against single stages, simulated and on Online Retail
"""

import csv
import sys
import tempfile
from pathlib import Path

from harness import DATA, RECSYS, measure, print_table

from recsys_pipeline.simulation.formats import write_coveo
from recsys_pipeline.simulation.shop import Shop, ShopSettings

STUDY = """[log]
preset = "coveo"
path = "coveo"
[split]
folds = 1
holdout = false
last_window = 2024-03-18
{split}
[evaluation]
k = [20]
objective = {{ metric = "hit_rate", k = 20 }}
[[models]]
family = {families}
"""
RETAIL = """[log]
path = "{path}"
columns = {{ user = "CustomerID", item = "StockCode", time = "InvoiceDate" }}
where = "CustomerID IS NOT NULL AND CAST(Quantity AS INTEGER) > 0"
[split]
repeats = true
[evaluation]
objective = {{ metric = "ndcg", k = 10 }}
"""
READ = """import sys
from pathlib import Path
from recsys_pipeline.orchestration.runner import run_study
from recsys_pipeline.pipeline.engine.project import Project
with Project(Path(sys.argv[1])) as project:
    run_study(project, skip=["folds"])
"""
BOARD = "SELECT rank, variant, round(value, 4), round(gap_low, 4), round(gap_high, 4) FROM leaderboard LIMIT 4"


def shop_study(folder: Path, users: int, items: int, families: list[str], split: str = "") -> Path:
    write_coveo(Shop(ShopSettings(users=users, items=items)), folder / "coveo")
    (folder / "study.toml").write_text(STUDY.format(families=families, split=split))
    return folder / "study.toml"


def show(*command: object) -> None:
    header, *rows = csv.reader(measure(*RECSYS, *command).stdout.splitlines())
    print_table(header, rows)


def timed(label: str, *command: object) -> None:
    run = measure(*command)
    print_table(["", "seconds", "peak GB"], [[label, run.seconds, run.peak_gb]])


def train(folder: Path) -> None:
    study = shop_study(folder, 131_000, 50_000, ["two_stage"])
    timed("recsys run", *RECSYS, "run", study, "--json")
    show("query", study, "SELECT (SELECT count(*) FROM events) AS events, queries, known_queries FROM folds")
    study.write_text(study.read_text() + "[serving]\nmax_queries = 60000\n")
    show("replay", study)
    study.write_text(study.read_text().replace("60000", "8000\nmax_p99_ms = 1000"))
    show("replay", study, "--clients", 8)


def read(folder: Path) -> None:
    study = shop_study(folder, 950_000, 50_000, ["popular"])
    timed("reading and sessions", sys.executable, "-c", READ, study)
    show("query", study, "SELECT count(*) AS events FROM events")


def quality(folder: Path) -> None:
    study = shop_study(folder, 20_000, 5000, ["popular", "recent_items", "item_graph", "two_stage"])
    retail = folder / "retail.toml"
    singles = (Path(__file__).parent.parent / "recsys_pipeline" / "sweep" / "sweeps" / "classic.toml").read_text()
    more = '[[models]]\nfamily = ["recent_items", "item_graph", "two_stage"]\n'
    retail.write_text(RETAIL.format(path=DATA / "online-retail" / "online_retail.csv.gz") + singles + more)
    for path in (study, retail):
        measure(*RECSYS, "run", path, "--json")
        show("query", path, BOARD)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"train": train, "read": read, "quality": quality}[sys.argv[1]](Path(name))
