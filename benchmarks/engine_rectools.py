"""RecTools' side of engine.py. It prints the mean seconds for one variant."""

import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from rectools.metrics import calc_metrics
from rectools_grid import GRID

warnings.simplefilter("ignore")

test, lists = (pd.read_csv(Path(sys.argv[1]) / f"{name}.csv") for name in ("test", "lists"))
variants = [rows.drop(columns="variant") for _, rows in lists.groupby("variant")]
started = time.perf_counter()
for rows in variants:
    calc_metrics(GRID, rows, test)
print((time.perf_counter() - started) / len(variants))
