"""RecTools' side of retail.py. It runs in RecTools' own environment, and prints each family's best ndcg@10."""

import json
import sys
import tomllib
import warnings
from datetime import timedelta
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender
from rectools import metrics, models
from rectools.dataset import Dataset
from rectools_grid import GRID
from threadpoolctl import threadpool_limits

warnings.simplefilter("ignore")

START, END, DEPTH = "2011-11-28", "2011-12-05", 50


def model_of(family: str, **params: Any) -> Any:
    if family == "als":
        return models.ImplicitALSWrapperModel(AlternatingLeastSquares(**params, random_state=0))
    if family == "item_knn":
        return models.ImplicitItemKNNWrapperModel(BM25Recommender(params["neighbours"], params["k1"], params["b"]))
    if family == "popular":
        return models.PopularModel(period=timedelta(days=params["days"]) if params else None)
    return {"ease": models.EASEModel, "pure_svd": models.PureSVDModel}[family](**params)


path = Path(sys.argv[1])
study = tomllib.loads(path.read_text())
log = pd.read_csv(path.parent / study["log"]["path"], dtype={"StockCode": str}, parse_dates=["InvoiceDate"])
log = log[log.CustomerID.notna() & (log.Quantity > 0)]
log = pd.DataFrame(
    {"user_id": log.CustomerID.astype(int), "item_id": log.StockCode.factorize()[0], "datetime": log.InvoiceDate}
)
pair = ["user_id", "item_id"]
train = log[log.datetime < START].groupby(pair, as_index=False).datetime.max().assign(weight=1.0)
test = log[(log.datetime >= START) & (log.datetime < END) & log.user_id.isin(train.user_id)][pair].drop_duplicates()
users = test.user_id.unique()
test = test.merge(train[pair], how="left", indicator=True).query("_merge == 'left_only'")[pair]
dataset, catalogue = Dataset.construct(train), train.item_id.unique()
grid = GRID | {"serendipity": metrics.Serendipity(10), "popularity": metrics.AvgRecPopularity(10)}

best: dict[str, float] = {}
for axes in study["models"]:
    for values in product(*(axis if isinstance(axis, list) else [axis] for axis in axes.values())):
        params = dict(zip(axes, values, strict=True))
        # implicit asks for one BLAS thread under its own threads.
        with threadpool_limits(1 if params["family"] == "als" else None, "blas"):
            model = model_of(**params).fit(dataset)
        lists = model.recommend(users, dataset, DEPTH, filter_viewed=True)
        value = metrics.calc_metrics(grid, lists, test, train, catalogue)["ndcg@10/None"]
        best[params["family"]] = max(best.get(params["family"], 0.0), value)
print(json.dumps(best))
