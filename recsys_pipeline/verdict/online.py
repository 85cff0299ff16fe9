"""Online results and offline values, as files give them."""

from collections.abc import Collection
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtri

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.outside import read_outside
from recsys_pipeline.metrics.pooling import pool_folds
from recsys_pipeline.verdict.bootstrap import ALPHA
from recsys_pipeline.verdict.tradeoffs import usual_metrics


def read_online(path: str) -> pd.DataFrame:
    """variant, experiment and value, with users and conversions if the file has them."""
    rows = read_outside(path, ["variant"], ["experiment", "value", "users", "conversions"]).to_pandas()
    rows["experiment"] = rows.get("experiment", "all")
    if {"users", "conversions"} <= set(rows):
        if not (rows.conversions.between(0, rows.users) & (rows.users > 0)).all():
            raise UserError(f"{path}: users must be positive, and conversions from 0 to users.")
        rows["value"] = rows.conversions / rows.users
    else:
        rows = rows.drop(columns=["users", "conversions"], errors="ignore")
    if "value" not in rows or not np.isfinite(rows.value).all():
        raise UserError(f"{path}: each variant needs a `value`, or `users` and `conversions`.")
    if repeated := list(rows.variant[rows.duplicated(["experiment", "variant"])]):
        raise UserError(f"{path}: '{repeated[0]}' has two results. Add a column `experiment` that tells them apart.")
    rows["order"] = pd.factorize(rows.experiment)[0]  # in which the file names its experiments
    return rows.sort_values(["experiment", "variant"], ignore_index=True)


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


def within_noise(online: pd.DataFrame) -> list[list[str]]:
    """The pairs of one experiment between which a two-proportion test detects no difference."""
    if not {"users", "conversions"} <= set(online):
        return []
    pairs = []
    for _, arms in online.groupby("experiment"):
        for a, b in combinations(arms.itertuples(), 2):
            rate = (a.conversions + b.conversions) / (a.users + b.users)
            error = np.sqrt(rate * (1 - rate) * (1 / a.users + 1 / b.users))
            if abs(a.value - b.value) <= ndtri(1 - ALPHA / 2) * error:
                pairs.append([a.variant, b.variant])
    return pairs
