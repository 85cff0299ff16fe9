"""The one feature pipeline of all rankers. Whatever it learns, it learns from the training rows alone."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import logit

from recsys_pipeline.arrays import Floats, Ints, Mask
from recsys_pipeline.splits.impressions import SIDES
from recsys_pipeline.splits.training import DAY, microseconds

PRIOR_ROWS = 20
CROSS_FOLDS = 5
BINS = 16
HISTORY = 50


class Features:
    """Every array has a row for each of the fold's impressions; `train` says which of them may be learnt from."""

    def __init__(self, impressions: pa.Table, train: Mask, numeric: Sequence[str] = ()) -> None:
        self._table, self._numeric, self.train = impressions, numeric, np.flatnonzero(train)
        self.time, self._is_train = microseconds(impressions["time"]), train
        names = [name for name in impressions.column_names if name.partition(":")[0] == "label"]
        self.labels = np.column_stack([impressions[name].fill_null(False).to_numpy() & train for name in names])
        self.prior = float(np.clip(self.labels[self.train, 0].mean(), 1e-6, 1 - 1e-6))

    @cached_property
    def fields(self) -> dict[str, Ints]:
        """Categorical features by `<side>:<name>`. Code 0 is any value that training has not seen."""
        table, hour = self._table, self.time % DAY // (DAY // 24)
        columns = {"user:": table["user_id"].to_pandas(), "item:": table["item"].to_pandas().replace(-1, np.nan)}
        columns["context:"] = pd.Series(hour)
        for name in table.column_names:
            side, _, column = name.partition(":")
            if side in SIDES and column:
                values = table[name].to_pandas()
                if column in self._numeric:
                    values = self._binned(pd.to_numeric(values, errors="coerce"))
                columns[name] = values
        coded = {
            name: pd.Index(values.iloc[self.train].dropna().unique()).get_indexer(values) + 1
            for name, values in columns.items()
        }
        return {name: codes for name, codes in coded.items() if codes.max() > 1 or name in ("user:", "item:")}

    @cached_property
    def codes(self) -> Ints:
        """Impressions by fields, all in one range. A value that one training row has counts as unseen."""
        codes = np.column_stack(
            [field * (np.bincount(field[self.train], minlength=1)[field] > 1) for field in self.fields.values()]
        )
        return codes + self.unseen

    @cached_property
    def unseen(self) -> Ints:
        """Each field's first code."""
        return np.cumsum([0, *(field.max() + 1 for field in self.fields.values())])[:-1]

    @cached_property
    def statistics(self) -> dict[str, Floats]:
        """Smoothed log-odds above what is expected: of users, of item fields, and of each user on each item field."""
        user, prior = self.fields["user:"], np.full(len(self.time), self.prior)
        user_rate = self.rate(user, prior)
        found = {"user:rate": logit(user_rate) - logit(prior)}
        for name, codes in self.fields.items():
            if name.startswith("item:"):
                found[f"{name}:rate"] = logit(self.rate(codes, prior)) - logit(prior)
                pairs = pd.factorize(user * (codes.max() + 1) + codes)[0] + 1
                found[f"cross:{name}"] = logit(self.rate(pairs * (codes > 0), user_rate)) - logit(user_rate)
        shown = np.log1p(np.bincount(self.fields["item:"][self.train], minlength=2))[self.fields["item:"]]
        found["item:shown"] = (shown - shown[self.train].mean()) / 4
        return {name: values.astype(np.float32) for name, values in found.items()}

    @cached_property
    def dense(self) -> Floats:
        return np.column_stack(list(self.statistics.values()))

    def rate(self, codes: Ints, prior: Floats) -> Floats:
        """(positives + 20 prior) / (n + 20) for each row's code. A training row sees only other rows' labels."""
        fold = np.random.default_rng(0).integers(0, CROSS_FOLDS, len(self.train))
        cell, size = codes[self.train] * CROSS_FOLDS + fold, (codes.max() + 1) * CROSS_FOLDS
        sums = []
        for weights in (self.labels[self.train, 0], None):
            by_fold = np.bincount(cell, weights, size).astype(float)
            by_fold[:CROSS_FOLDS] = 0  # code 0 stands for many values
            of_others = by_fold.reshape(-1, CROSS_FOLDS).sum(axis=1)[codes]
            of_others[self.train] -= by_fold[cell]
            sums.append(of_others)
        return (sums[0] + PRIOR_ROWS * prior) / (sums[1] + PRIOR_ROWS)

    def history(self, rows: Ints) -> tuple[Ints, Ints]:
        """Pairs of a place in `rows` and one of that user's last 50 training positives, all strictly earlier."""
        positives, starts, ends = self._history
        first = np.maximum(starts[rows], ends[rows] - HISTORY)
        lengths = ends[rows] - first
        place = np.repeat(np.arange(len(rows)), lengths)
        return place, positives[np.arange(len(place)) + (first - (np.cumsum(lengths) - lengths))[place]]

    @cached_property
    def _history(self) -> tuple[Ints, Ints, Ints]:
        # Without times, training rows have no past, and other rows have all of it.
        moment = np.unique(self.time, return_inverse=True)[1] + (~self._is_train & (self.time == 0))
        user = self.fields["user:"].astype(np.int64) * (moment.max() + 1)
        positives = np.flatnonzero(self.labels[:, 0])
        positives = positives[np.argsort((user + moment)[positives], kind="stable")]
        keys = (user + moment)[positives]
        return positives, np.searchsorted(keys, user), np.searchsorted(keys, user + moment)

    def _binned(self, values: pd.Series) -> pd.Series:
        edges = values.iloc[self.train].quantile(np.linspace(0, 1, BINS + 1)[1:-1]).to_numpy()
        return pd.Series(np.searchsorted(edges, values)).where(values.notna())
