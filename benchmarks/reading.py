"""Five million simulated events from a file to weekly Parquet.

python benchmarks/reading.py [FILE...]
"""

import os
import sys
import tempfile
import time

import duckdb
import pyarrow.parquet as pq
from harness import print_table

from recsys_pipeline.logs import events
from recsys_pipeline.sql import connect
from recsys_pipeline.study.sources import Log

ROWS = 5_000_000
EVENTS = f"""SELECT 'u' || hash(range) % 200000 AS user_id, 'i' || hash(range, 1) % 50000 AS item_id,
    TIMESTAMP '2024-01-01' + to_seconds(range) AS time, 'Mug, size ' || range % 50 AS title FROM range({ROWS})"""
FILES = {
    "plain.csv": f"SELECT * EXCLUDE (title) FROM ({EVENTS})",
    "quoted.csv": EVENTS,
    "events.jsonl": f"SELECT * EXCLUDE (title) FROM ({EVENTS})",
}


def read(path: str) -> tuple[float, float]:
    """Seconds, and processor seconds."""
    log = Log(path=[path], columns={"user": "user_id", "item": "item_id", "time": "time"})
    started, cpu = time.perf_counter(), time.process_time()
    with connect() as db:
        events.parse_events(db, path, log, path)
        db.sql(events.id_counts_sql(log, "file_events") + " ORDER BY ALL").to_arrow_table()
        for _, rows in events.events_by_week(db, log):
            pq.write_table(rows.read_all(), os.devnull)
    return time.perf_counter() - started, time.process_time() - cpu


if __name__ == "__main__":
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or FILES:
            duckdb.execute(f"COPY ({FILES[name]}) TO '{folder}/{name}'")
            times.append([name, *read(f"{folder}/{name}")])
    print_table(["file", "seconds", "CPU seconds"], times)
