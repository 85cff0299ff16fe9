"""Buy it again: a user's own items, by how often and how lately they were taken."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat
from scipy.sparse import csr_array

from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.core.interests import ages, before_the_last, interests, starts_a_run, strengths
from recsys_pipeline.models.kernels.sparse_scores import as_scores, scaled_columns
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import DAY, Training

TREND_HALF_LIFE = 14 * DAY
TIE_BREAK = 1e-4  # the items of one basket tie, and the trend is a better judge of them than their ids
MOST_HALVINGS = 100  # more would round a float32 to 0


class HabitConfig(Config):
    half_life_days: PositiveFloat = 90.0
    trend: NonNegativeFloat = 0.0  # the power of an item's recent popularity that multiplies its score


class Habit(Recommender[HabitConfig]):
    """It lists only what the user has had, so it needs `split.repeats = true`."""

    Config = HabitConfig
    needs_positives = False
    scores_sparsely = True

    def memory(self, size: Size) -> int:
        return 40 * size.events + 24 * size.items

    def fit(self, train: Training) -> None:
        events = interests(train, train.events)
        recent = np.bincount(events.column("item"), 0.5 ** (ages(train, events) / TREND_HALF_LIFE), train.n_items)
        self._trend = (1 + recent) ** (self.config.trend + TIE_BREAK)

    def score(self, queries: Queries) -> Scores:
        events = interests(queries.train, queries.history)
        item, halvings = events.column("item"), before_the_last(events) / DAY / self.config.half_life_days
        # Two lines of one order are one purchase. Without times, each row is one.
        counts = starts_a_run(events, events.time, item) | (events.time == 0)
        weight = strengths(events) * 0.5 ** np.minimum(halvings, MOST_HALVINGS)
        shape = (len(queries), queries.train.n_items)
        frequency = csr_array((weight[counts], (events.owner[counts], item[counts])), shape=shape)
        return as_scores(scaled_columns(frequency, self._trend))
