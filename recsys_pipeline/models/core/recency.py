"""`train_weeks` and `half_life_days`, for any family: it sees only recent events, or older ones with less weight."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.core.base import NO_OPINION, Recommender, Scores, Size
from recsys_pipeline.models.core.interests import ages, decay
from recsys_pipeline.models.core.wrapper import Wrapper
from recsys_pipeline.models.kernels.products import Vectors
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import DAY, Histories, Training


class _Recent(NamedTuple):
    train: Training
    newest_weight: float  # what a positive of weight 1 weighs if it has only just happened


class Recency(Wrapper):
    """Seen items still leave the lists, however long ago they were seen."""

    def __init__(self, inner: Recommender[Any], train_weeks: float | None, half_life_days: float | None) -> None:
        super().__init__(inner)
        self._weeks, self._half_life = train_weeks, half_life_days

    @property
    def needs_times(self) -> bool:
        return True

    @property
    def shares(self) -> Hashable | None:
        return self.inner.shares and (self._weeks, self._half_life, self.inner.shares)

    def memory(self, size: Size) -> int:
        return self.inner.memory(size) + 160 * size.events

    def fit(self, train: Training) -> None:
        super().fit(train)
        if self._weeks and ages(train, train.events).max() <= self._weeks * 7 * DAY:
            self.fit_warnings += (f"train_weeks = {self._weeks:g} has no effect, as no training event is older.",)

    def shown_training(self, train: Training) -> Training:
        self._recent = train.shared(("recency", self._weeks, self._half_life), lambda: self._cut(train))
        return self._recent.train

    def shown_queries(self, queries: Queries) -> Queries:
        context = queries.context
        table = _with_weights(context.table, context.column("weight") * self._recent.newest_weight)
        return replace(queries, train=self._recent.train, context=Histories(context.offsets, table), _blocks={})

    def score(self, queries: Queries) -> Scores:
        shown = self.shown_queries(queries)
        scores, is_cold = self.inner.score(shown), np.diff(shown.positives.indptr) == 0
        if self.needs_positives and is_cold.any() and isinstance(scores, np.ndarray):
            return np.where(is_cold[:, None], NO_OPINION, scores)
        return scores

    def dot_product_vectors(self, queries: Queries) -> Vectors | None:
        shown = self.shown_queries(queries)
        vectors = self.inner.dot_product_vectors(shown)
        if vectors and self.needs_positives:
            return vectors._replace(has_opinion=(np.diff(shown.positives.indptr) > 0) & vectors.has_opinion)
        return vectors

    def _cut(self, train: Training) -> _Recent:
        events, age = train.events.table, ages(train, train.events)
        if self._weeks:
            is_recent = age <= self._weeks * 7 * DAY
            events, age = events.filter(is_recent), age[is_recent]
        weight = events["weight"].to_numpy()
        if not weight.any():
            raise UserError(f"no positive lies in the last {self._weeks:g} weeks of training. Raise train_weeks.")
        if not self._half_life:
            return _Recent(train.private_copy(_train=events, _pairs=pairs_of(events, train.n_items)), 1.0)
        fade = decay(age, self._half_life)
        pairs = _Pairs(events, train.n_items)
        # The total weight stays what it was, so that a penalty or a confidence means the same at every half-life.
        left, before = pairs.greatest(weight * fade), pairs.greatest(weight)
        scale = float(before.sum(dtype=float) / left.sum(dtype=float))
        recent = train.private_copy(
            _train=_with_weights(events, weight * fade * scale), _pairs=_with_weights(pairs.table(), left * scale)
        )
        shares: Any = np.bincount(recent.positives.indices, left[before > 0] / before[before > 0], train.n_items)
        recent.popularity = shares
        return _Recent(recent, scale)


def _with_weights(table: pa.Table, weights: Any) -> pa.Table:
    return table.set_column(table.column_names.index("weight"), "weight", pa.array(weights, pa.float32()))


def pairs_of(events: pa.Table, n_items: int) -> pa.Table:
    """The fold's table of each user's distinct items, for these events."""
    return _Pairs(events, n_items).table()


class _Pairs:
    def __init__(self, events: pa.Table, n_items: int) -> None:
        user, item = (events[name].to_numpy() for name in ("user", "item"))
        self._events, self._has_item = events, item >= 0
        keys = (user.astype(np.int64) * n_items + item)[self._has_item]
        keys, self._pair, self._counts = np.unique(keys, return_inverse=True, return_counts=True)
        self._user, self._item = (part.astype(np.int32) for part in np.divmod(keys, n_items))

    def greatest(self, values: Any) -> Any:
        """For each pair, of its events' values."""
        found = np.zeros(len(self._counts), values.dtype)
        np.maximum.at(found, self._pair, values[self._has_item])
        return found

    def table(self) -> pa.Table:
        weight, time = self._events["weight"].to_numpy(), self._events["time"].cast(pa.int64()).to_numpy()
        columns = {"user": self._user, "item": self._item, "weight": self.greatest(weight)}
        return pa.table(columns | {"last_positive": self.greatest(time * (weight > 0)), "events": self._counts})
