"""150 variants on Online Retail, from the raw file to the metric grid, beside RecTools."""

import csv
import json
import tempfile
from pathlib import Path

from harness import DATA, RECSYS, measure, print_table, rectools_python

STUDY = DATA.parent / "studies" / "retail-benchmark.toml"
BEST = """SELECT family, max(value) FROM metrics JOIN variants USING (variant)
WHERE metric = 'ndcg' AND k = 10 AND view = 'full' GROUP BY family ORDER BY family"""
CURVE = """SELECT iqr_coef, round(popularity, 2) AS popularity, round(serendipity, 2) AS serendipity FROM bias_curves
WHERE metric = 'precision' AND k = 10 AND coalesce(iqr_coef IN (-1, -0.25, 1.5, 5), true) ORDER BY iqr_coef"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        ours, again = (measure(*RECSYS, "run", STUDY, "--store", store, "--json") for _ in range(2))
        best = list(csv.reader(measure(*RECSYS, "query", STUDY, BEST, "--store", store).stdout.splitlines()))[1:]
        header, *curve = csv.reader(measure(*RECSYS, "query", STUDY, CURVE, "--store", store).stdout.splitlines())
    theirs = measure(rectools_python(), Path(__file__).with_name("retail_rectools.py"), STUDY)
    runs = {"RecTools": theirs, "recsys run, empty store": ours, "recsys run, unchanged": again}
    print_table(
        ["", "seconds", "peak GB", "times faster"],
        [[name, run.seconds, run.peak_gb, theirs.seconds / run.seconds] for name, run in runs.items()],
    )
    reference = json.loads(theirs.stdout)
    print_table(["best ndcg@10", "recsys", "RecTools"], [[name, float(v), reference[name]] for name, v in best])
    print_table(header, curve)
