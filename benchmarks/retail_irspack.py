"""irspack's side of retail.py: the same fold and 150 variants, with no debiased views, intervals or report.

It prints each family's best ndcg@10.
"""

import json
import sys
import tomllib
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import irspack
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, vstack

CUTOFF, THREADS = pd.Timestamp("2011-11-28"), 2

study_path = Path(sys.argv[1])
study = tomllib.loads(study_path.read_text())
log = pd.read_csv(study_path.parent / study["log"]["path"], dtype=str)
log = log[log.CustomerID.notna() & (log.Quantity.astype(int) > 0)]
time = pd.to_datetime(log.InvoiceDate).to_numpy()
user, item = pd.factorize(log.CustomerID)[0], pd.factorize(log.StockCode)[0]


def pairs(rows: np.ndarray) -> csr_matrix:
    return csr_matrix((np.ones(rows.sum()), (user[rows], item[rows])), (user.max() + 1, item.max() + 1)).sign()


train, test = pairs(time < CUTOFF), pairs((time >= CUTOFF) & (time < CUTOFF + pd.Timedelta(days=7)))
test = test - test.multiply(train)
test.eliminate_zeros()
is_known = (test.getnnz(axis=1) > 0) & (train.getnnz(axis=1) > 0)
train = vstack([train[is_known], train[~is_known]], format="csr")  # the evaluator scores the first rows alone
evaluator = irspack.Evaluator(test[is_known], n_threads=THREADS)


def variants() -> Iterator[dict]:
    for grid in study["models"]:
        axes = [axis if isinstance(axis, list) else [axis] for axis in grid.values()]
        yield from (dict(zip(grid, values, strict=True)) for values in product(*axes))


def model(family: str, **params: float) -> irspack.BaseRecommender:
    if family == "als":
        scaled = {"alpha0": 1 / params["alpha"], "reg": params["regularization"] / params["alpha"], "nu": 0}
        return irspack.IALSRecommender(train, params["factors"], **scaled, train_epochs=15, n_threads=THREADS)
    if family == "ease":
        return irspack.DenseSLIMRecommender(train, params["regularization"])
    if family == "item_knn":
        weighting = {"feature_weighting": "BM_25", "bm25_k1": params["k1"], "bm25_b": params["b"]}
        return irspack.CosineKNNRecommender(train, top_k=params["neighbours"], **weighting, n_threads=THREADS)
    if family == "pure_svd":
        return irspack.TruncatedSVDRecommender(train, params["factors"])
    return irspack.TopPopRecommender(train)  # it has no popularity of the last days


best = {}
for variant in variants():
    value = evaluator.get_scores(model(**variant).learn(), [3, 5, 10])["ndcg@10"]
    best[variant["family"]] = max(best.get(variant["family"], 0), value)
print(f"\n{json.dumps(best)}")  # its progress bar leaves a line open
