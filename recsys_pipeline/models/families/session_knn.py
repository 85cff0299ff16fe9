"""Neighbour sessions, weighted by position and time, after STAN (Garg et al., 2019).

A query's latest items count most in finding sessions like it, and recent sessions count more than old ones. Each of
those recommends the items that it holds near the latest item that it shares with the query.
"""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.sparse import csr_array

from recsys_pipeline.models.core.base import Config, Recommender, Scores, Size
from recsys_pipeline.models.core.interests import ages, decay, query_sequences, runs_from_the_end, training_sequences
from recsys_pipeline.models.kernels.neighbours import nearest
from recsys_pipeline.models.kernels.session_votes import session_votes
from recsys_pipeline.models.kernels.sparse_scores import as_scores, parts, scaled_rows
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import Histories, Training

FAINTEST_STEP = 1e-3  # a query's earlier items than that are not looked up


class SessionKnnConfig(Config):
    neighbours: PositiveInt = 200
    query_decay: float = Field(0.8, gt=0, le=1)  # what a query's item weighs beside its next one
    neighbour_decay: float = Field(
        0.9, gt=0, le=1
    )  # what is left of a neighbour's vote with each step from the shared item
    half_life_days: PositiveFloat = 30.0  # of a neighbour's weight


class SessionKnn(Recommender[SessionKnnConfig]):
    Config = SessionKnnConfig
    needs_positives = False
    scores_sparsely = True

    @property
    def needs_times(self) -> bool:
        return True

    def memory(self, size: Size) -> int:
        return 120 * size.events

    def fit(self, train: Training) -> None:
        events = training_sequences(train)
        self._sessions = _steps(events, train.n_items)
        lengths = np.diff(self._sessions.indptr)
        weights = np.zeros(len(lengths))
        last_events = events.offsets[1:][lengths > 0] - 1
        weights[lengths > 0] = decay(ages(train, events)[last_events], self.config.half_life_days)
        self._sessions_by_item = scaled_rows(self._sessions.sign(), weights / np.sqrt(lengths.clip(1))).T.tocsr()
        self._fading = (self.config.neighbour_decay ** np.arange(self._sessions.data.max(initial=1))).astype(np.float32)
        if not train.split.has_windows and self.config.half_life_days != SessionKnnConfig().half_life_days:
            self.fit_warnings = (
                "half_life_days has no effect without windows, where every sequence ends at its cutoff.",
            )

    def score(self, queries: Queries) -> Scores:
        wanted = _steps(query_sequences(queries), queries.train.n_items)
        wanted.data = self.config.query_decay ** (wanted.data - 1)
        wanted.data[wanted.data < FAINTEST_STEP] = 0
        wanted.eliminate_zeros()
        found = nearest(wanted, self._sessions_by_item, min(self.config.neighbours, self._sessions.shape[0]))
        offsets, items, votes = session_votes(
            parts(wanted), *found, parts(self._sessions), self._fading, wanted.shape[1]
        )
        return as_scores(csr_array((votes, items, offsets), shape=wanted.shape))


def _steps(events: Histories, n_items: int) -> csr_array:
    """Owners by items: 1 for those of the last moment, 2 for the moment before, and so on, at each item's latest."""
    item, steps = events.column("item"), runs_from_the_end(events, events.time) + 1
    pair = events.owner.astype(np.int64) * n_items + item
    latest = len(pair) - 1 - np.unique(pair[::-1], return_index=True)[1]
    entries = (steps[latest].astype(np.float32), (events.owner[latest], item[latest]))
    return csr_array(entries, shape=(len(events.offsets) - 1, n_items))
