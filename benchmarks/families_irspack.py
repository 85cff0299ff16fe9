"""irspack's side of families.py. It writes each setting's lists, and their seconds."""

import json
import sys
import time
from pathlib import Path

import irspack
import numpy as np
import pandas as pd
from irspack.recommenders.user_knn import CosineUserKNNRecommender
from scipy.sparse import csr_matrix

folder = Path(sys.argv[1])
events = pd.read_csv(folder / "train.csv", dtype=str).drop_duplicates(["user_id", "item_id"])
(user, user_ids), (item, item_ids) = pd.factorize(events.user_id), pd.factorize(events.item_id)
train = csr_matrix((np.ones(len(events)), (user, item)))
asking = user_ids.get_indexer(pd.read_csv(folder / "queries.csv", dtype=str).user_id)


def user_knn(neighbours: int, idf: int) -> irspack.BaseRecommender:
    return CosineUserKNNRecommender(train, top_k=neighbours, feature_weighting="TF_IDF" if idf else "NONE", n_threads=1)


def rp3beta(neighbours: int, beta: float, normalize: bool) -> irspack.BaseRecommender:
    return irspack.RP3betaRecommender(train, beta=beta, top_k=neighbours, normalize_weight=normalize, n_threads=1)


def als(factors: int, regularization: float, alpha: float) -> irspack.BaseRecommender:
    # It weighs a positive 1 + alpha0 and any other pair alpha0, so this is our loss divided by alpha - 1.
    scaled = {"alpha0": 1 / (alpha - 1), "reg": regularization / (alpha - 1), "nu": 0}
    return irspack.IALSRecommender(train, factors, **scaled, train_epochs=15, n_threads=1)


def slim(l1: float, l2: float) -> irspack.BaseRecommender:
    return irspack.SLIMRecommender(train, (l1 + l2) / train.shape[0], l1 / (l1 + l2), n_iter=10, n_threads=1)


seconds = {}
for family, settings in json.loads(sys.argv[2]).items():
    for number, params in enumerate(settings):
        started = time.process_time()
        scores = globals()[family](**params).learn().get_score_remove_seen(asking)
        best = np.argpartition(-scores, 10, axis=1)[:, :10]
        seconds.setdefault(family, []).append(time.process_time() - started)
        lists = {"user_id": user_ids[asking].repeat(10), "item_id": item_ids[best.ravel()]}
        lists["score"] = np.take_along_axis(scores, best, axis=1).ravel()
        pd.DataFrame(lists).to_csv(folder / f"{family}-{number}.csv", index=False)
(folder / "seconds.json").write_text(json.dumps(seconds))
