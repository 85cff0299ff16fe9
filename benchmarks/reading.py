"""Five million simulated events from a file to weekly Parquet, beside another checkout of this project.

python benchmarks/reading.py [OTHER_CHECKOUT [FILE...]]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from harness import ROOT, print_table

ROWS = 5_000_000
EVENTS = f"""SELECT 'u' || hash(range) % 200000 AS user_id, 'i' || hash(range, 1) % 50000 AS item_id,
    TIMESTAMP '2024-01-01' + to_seconds(range) AS time, 'Mug, size ' || range % 50 AS title FROM range({ROWS})"""
FILES = {
    "plain.csv": f"SELECT * EXCLUDE (title) FROM ({EVENTS})",
    "quoted.csv": EVENTS,
    "events.jsonl": f"SELECT * EXCLUDE (title) FROM ({EVENTS})",
}
READ = """
import os, sys, time
import pyarrow.parquet as pq
from recsys_pipeline.logs import events
from recsys_pipeline.sql import connect
from recsys_pipeline.study.sources import Log

path = sys.argv[1]
log = Log(path=[path], columns={"user": "user_id", "item": "item_id", "time": "time"})
started, cpu = time.perf_counter(), time.process_time()
with connect() as db:
    events.parse_events(db, path, log, path)
    if hasattr(events, "id_counts_sql"):
        db.sql(events.id_counts_sql(log, "file_events") + " ORDER BY ALL").to_arrow_table()
    for week, rows in events.events_by_week(db, log):
        pq.write_table(rows.read_all(), os.devnull)
print(time.perf_counter() - started, time.process_time() - cpu)
"""

if __name__ == "__main__":
    checkouts, rows = [ROOT, *map(Path, sys.argv[1:2])], []
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or FILES:
            duckdb.execute(f"COPY ({FILES[name]}) TO '{folder}/{name}'")
            for checkout in checkouts:
                times = subprocess.check_output([sys.executable, "-c", READ, f"{folder}/{name}"], cwd=checkout)
                rows.append([name, checkout.name, *map(float, times.split())])
                print(rows[-1], file=sys.stderr)
    print_table(["file", "checkout", "seconds", "CPU seconds"], rows)
