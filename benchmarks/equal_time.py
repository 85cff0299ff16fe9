"""bert4rec and hstu beside RecTools' on MovieLens small, with the same split, width, depth and training time.

Each has one thread. RecTools trains until the seconds are spent. Ours gets the epochs that a short fit says will fit.
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness import measure, peer_python, print_table
from one_fold import ndcg, public_fold, run_family, write_for_peers

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--family", nargs="+", default=["hstu", "bert4rec"])
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fold = public_fold("movielens", folder)
        write_for_peers(fold, folder)
        run_family(fold, "two_tower", epochs=1, batch_size=256, max_length=1, validation_share=0)  # loads torch
        for family in options.family:
            epochs = max(1, int(options.seconds / run_family(fold, family, epochs=1).fit_seconds))
            for seed in range(options.seeds):
                ours = run_family(fold, family, epochs=epochs, seed=seed)
                script = Path(__file__).with_name("equal_time_rectools.py")
                result = measure(peer_python("rectools"), script, folder, family, seed, ours.fit_seconds)
                seconds = json.loads(result.stdout.splitlines()[-1])
                rows.append([family, seed, ours.ndcg, ndcg(folder / "lists.csv", fold), ours.fit_seconds, seconds])
                print(rows[-1], f"after {epochs} epochs", flush=True)
    print_table(["family", "seed", "ndcg@10", "RecTools'", "training seconds", "RecTools'"], rows)
