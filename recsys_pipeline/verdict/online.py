"""Online results and offline values, as files give them."""

from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import ndtri

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.outside import read_outside
from recsys_pipeline.metrics.pooling import pool_folds
from recsys_pipeline.verdict.bootstrap import ALPHA


def read_online(path: str) -> pd.DataFrame:
    """variant, experiment and value, with users and conversions if the file has them."""
    rows = read_outside(path, ["variant"], ["experiment", "value", "users", "conversions"]).to_pandas()
    rows["experiment"] = rows.get("experiment", "all")
    if {"users", "conversions"} <= set(rows):
        if not (rows.conversions.between(0, rows.users) & (rows.users > 0)).all():
            raise UserError(f"{path}: users must be positive, and conversions from 0 to users.")
        rows["value"] = rows.conversions / rows.users
    if "value" not in rows or not np.isfinite(rows.value).all():
        raise UserError(f"{path}: each variant needs a `value`, or `users` and `conversions`.")
    for name in rows.variant[rows.duplicated(["experiment", "variant"])]:
        raise UserError(f"{path}: '{name}' has two results. Add a column `experiment` that tells them apart.")
    return rows.sort_values(["experiment", "variant"], ignore_index=True)


def read_offline(path: str) -> pd.DataFrame:
    """A `metrics` table: its logged test if it has several, its full and debiased views, and its folds pooled."""
    rows = read_outside(path, ["variant", "metric", "k", "value"], ["view", "iqr_coef", "test", "fold", "weight"])
    frame = rows.to_pandas().dropna(subset="value")
    frame["iqr_coef"], frame["weight"] = frame.get("iqr_coef", np.nan), frame.get("weight", 1.0)
    if "test" in frame and (frame.test == "logged").any():
        frame = frame[frame.test == "logged"]
    if "view" in frame:
        frame = frame[frame.view.isin(["full", "iqr" if (frame.view == "iqr").any() else "iqr_sampled"])]
    keys = ["variant", "metric", "k", "iqr_coef"]
    for name in frame.variant[frame.duplicated([*keys, *{"fold"} & set(frame)])]:
        raise UserError(f"{path}: '{name}' has two values for one metric, k and iqr_coef. Keep one, or add `fold`.")
    weighted = frame[[*keys, "value"]].assign(weight=frame.weight.fillna(1))
    return pool_folds(pa.Table.from_pandas(weighted, preserve_index=False)).drop(columns="folds")


def within_noise(online: pd.DataFrame) -> list[list[str]]:
    """The pairs of one experiment between which a two-proportion test detects no difference."""
    if not {"users", "conversions"} <= set(online):
        return []
    return [
        [a.variant, b.variant]
        for _, arms in online.groupby("experiment")
        for a, b in combinations(arms.itertuples(), 2)
        for rate in [(a.conversions + b.conversions) / (a.users + b.users)]
        if abs(a.value - b.value) <= ndtri(1 - ALPHA / 2) * np.sqrt(rate * (1 - rate) * (1 / a.users + 1 / b.users))
    ]
