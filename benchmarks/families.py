"""Single families beside irspack's, implicit's and Cornac's, and sparse EASE beside dense, on Online Retail.

Both sides try the same settings on the same fold, on one thread. A time covers the fit and the top-10 lists.
"""

import json
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measure, peer_python, print_table
from implicit.cpu.als import AlternatingLeastSquares
from one_fold import ndcg, public_fold, run_family, write_for_peers
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from recsys_pipeline.splits.fold import Fold


def grid(**axes: list[object]) -> list[dict[str, object]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


IRSPACK = {
    "user_knn": grid(neighbours=[50, 200], idf=[0, 1]),
    "rp3beta": grid(neighbours=[50, 200], beta=[0.2, 0.5], normalize=[False, True]),
    "als": grid(factors=[32, 64], regularization=[30], alpha=[3]),
    "slim": grid(l1=[1], l2=[250, 1000]),
}
SEEDS = 10
CORNAC = {"tifu_knn": grid(neighbours=[300], alpha=[0.7], basket_decay=[0.9], group_decay=[0.7])}


def side_by_side(peer: str, grids: dict[str, list[dict[str, object]]], fold: Fold, folder: Path) -> list[list[object]]:
    write_for_peers(fold, folder)
    script, rows = Path(__file__).with_name(f"families_{peer}.py"), []
    measure(peer_python(peer), script, folder, json.dumps(grids))
    seconds = json.loads((folder / "seconds.json").read_text())
    for family, settings in grids.items():
        run_family(fold, family, **settings[0])  # loads the compiled code
        ours = [run_family(fold, family, **params) for params in settings]
        theirs = max(ndcg(folder / f"{family}-{number}.csv", fold) for number in range(len(settings)))
        mean_seconds = [sum(times) / len(settings) for times in ([run.seconds for run in ours], seconds[family])]
        rows.append([family, peer, max(run.ndcg for run in ours), theirs, *mean_seconds])
        print(rows[-1], flush=True)
    return rows


def beside_implicit(fold: Fold) -> list[object]:
    """The best setting's mean over seeds, since one seed's luck moves it by several percent."""
    train, queries, theirs, seconds = fold.train, fold.queries["catalogue"], [], 0.0
    liked, tried = csr_matrix(train.positives), list(product(IRSPACK["als"], range(SEEDS)))
    for params, seed in tried:
        with threadpool_limits(1):
            started = time.process_time()
            model = AlternatingLeastSquares(**params, iterations=15, num_threads=1, random_state=seed)
            model.fit(liked, show_progress=False)
            items, scores = model.recommend(queries.user, liked[queries.user], 10)
            seconds += time.process_time() - started
        ids = {
            "user_id": np.repeat(queries.ids.to_pylist(), 10),
            "item_id": train.item_ids.take(items.ravel()).to_pylist(),
        }
        theirs.append(ndcg(pd.DataFrame(ids | {"score": scores.ravel()}), fold))
    ours = [run_family(fold, "als", **params, seed=seed) for params, seed in tried]
    best = [np.reshape(values, (-1, SEEDS)).mean(axis=1).max() for values in ([run.ndcg for run in ours], theirs)]
    return [
        f"als, {SEEDS} seeds",
        "implicit",
        *best,
        sum(run.seconds for run in ours) / len(tried),
        seconds / len(tried),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fold = public_fold("retail-benchmark", folder)
        rows = side_by_side("irspack", IRSPACK, fold, folder)
        rows.append(beside_implicit(fold))
        eases = {"ease": run_family(fold, "ease")}
        for items in (2000, 500):
            eases[f"sparse_ease, blocks of {items}"] = run_family(fold, "sparse_ease", block_items=items)
        rows += side_by_side("cornac", CORNAC, public_fold("retail-benchmark", folder, "repeats = true"), folder)
    print_table(["family", "peer", "best ndcg@10", "the peer's", "mean seconds", "the peer's"], rows)
    print_table(["", "ndcg@10", "seconds"], [[label, run.ndcg, run.seconds] for label, run in eases.items()])
