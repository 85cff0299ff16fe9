"""Offline values, as a file gives them."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.outside import read_outside
from recsys_pipeline.metrics.pooling import pool_folds
from recsys_pipeline.verdict.tradeoffs import usual_metrics


def read_offline(path: str, also: Collection[str] = ()) -> pd.DataFrame:
    """A `metrics` table: its logged test if it has several, its full and debiased views, and its folds pooled.

    Of a table that this product wrote, only the usual metrics are read, and those named in `also`.
    """
    rows = read_outside(path, ["variant", "metric", "k", "value"], ["view", "iqr_coef", "test", "fold", "weight"])
    frame = rows.to_pandas().dropna(subset="value")
    frame["iqr_coef"], frame["weight"] = frame.get("iqr_coef", np.nan), frame.get("weight", 1.0)
    if "test" in frame and (frame.test == "logged").any():
        frame = frame[frame.test == "logged"]
    if "view" in frame:
        frame = frame[frame.view.isin(["full", "iqr" if (frame.view == "iqr").any() else "iqr_sampled"])]
        frame = usual_metrics(frame, also)
    keys = ["variant", "metric", "k", "iqr_coef"]
    if repeated := list(frame.variant[frame.duplicated([*keys, "fold"] if "fold" in frame else keys)]):
        cure = "Keep one, or add `fold`."
        raise UserError(f"{path}: '{repeated[0]}' has two values for one metric, k and iqr_coef. {cure}")
    weighted = frame[[*keys, "value"]].assign(weight=frame.weight.fillna(1))
    return pool_folds(pa.Table.from_pandas(weighted, preserve_index=False)).drop(columns="folds")
