"""Cornac's side of families.py. It writes each setting's lists, and their seconds."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from cornac.data import BasketDataset
from cornac.models import TIFUKNN

folder = Path(sys.argv[1])
events = pd.read_csv(folder / "train.csv", dtype={"user_id": str, "item_id": str, "session": str})
data = BasketDataset.from_ubit(list(events[["user_id", "session", "item_id", "seconds"]].itertuples(index=False)))
item_ids = np.array(sorted(data.iid_map, key=data.iid_map.get))
asking = events[events.user_id.isin(pd.read_csv(folder / "queries.csv", dtype=str).user_id)]
baskets = {
    user: [[data.iid_map[item] for item in basket.item_id] for _, basket in rows.groupby("session", sort=False)]
    for user, rows in asking.groupby("user_id")
}

seconds = []
for number, params in enumerate(json.loads(sys.argv[2])["tifu_knn"]):
    started, rows = time.process_time(), []
    model = TIFUKNN("TIFUKNN", params["neighbours"], params["basket_decay"], params["group_decay"], params["alpha"])
    model.fit(data)
    for user, history in baskets.items():
        best = np.argsort(-model.score(data.uid_map[user], history), kind="stable")[:10]
        rows += [(user, item, rank) for rank, item in enumerate(item_ids[best], 1)]
    seconds.append(time.process_time() - started)
    pd.DataFrame(rows, columns=["user_id", "item_id", "rank"]).to_csv(folder / f"tifu_knn-{number}.csv", index=False)
(folder / "seconds.json").write_text(json.dumps({"tifu_knn": seconds}))
