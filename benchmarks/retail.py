"""150 variants on Online Retail, from the raw file to the metric grid, beside irspack and RecTools, or those named."""

import csv
import json
import sys
import tempfile
from pathlib import Path

from harness import DATA, RECSYS, measure, peer_python, print_table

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
    peers = {
        peer: measure(peer_python(peer), Path(__file__).with_name(f"retail_{peer}.py"), STUDY)
        for peer in sys.argv[1:] or ("irspack", "rectools")
    }
    runs = peers | {"recsys run, empty store": ours, "recsys run, unchanged": again}
    print_table(
        ["", "seconds", "peak GB", *(f"times faster than {peer}" for peer in peers)],
        [
            [name, run.seconds, run.peak_gb, *(peer.seconds / run.seconds for peer in peers.values())]
            for name, run in runs.items()
        ],
    )
    references = [json.loads(run.stdout.splitlines()[-1]) for run in peers.values()]
    print_table(
        ["best ndcg@10", "recsys", *peers],
        [[family, float(value), *(reference[family] for reference in references)] for family, value in best],
    )
    print_table(header, curve)
