"""Each user's list in an experiment: that of their arm, or one that is drafted from all arms."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.arrays import Ids, positions
from recsys_pipeline.experiments.assignment import OUTSIDE, assign
from recsys_pipeline.experiments.interleaving import NOBODY, interleave
from recsys_pipeline.serving.fitted import LISTS
from recsys_pipeline.study.experiments import LiveExperiment

DRAFT = pa.schema({"user_id": pa.string(), "item_id": pa.string(), "team": pa.int8()})
USERS_AT_ONCE = 20_000


def lists_of_arm(experiment: LiveExperiment, arm: int, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Of one variant's rows of `LISTS`, those of the users who are in its arm."""
    for rows in tables:
        yield rows.filter(assign(experiment.name, experiment.arms.values(), rows["user_id"].combine_chunks()) == arm)


class ArmsLists:
    """All arms' lists side by side, as [arm, user, place]."""

    def __init__(self, arms: Mapping[str, Iterable[pa.Table]], user_ids: Ids, item_ids: Ids, k: int) -> None:
        """`arms` has each variant's rows of `LISTS`, which come in the order of `user_ids`."""
        self._names, self._user_ids, self._item_ids = list(arms), user_ids, item_ids
        shape = len(arms), len(user_ids), k
        self._items, self._scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
        self._is_fallback, users = np.zeros(shape, bool), pd.Index(user_ids.to_pandas())
        for arm, tables in enumerate(arms.values()):
            for rows in tables:
                cells = arm, users.get_indexer(rows["user_id"].to_pandas()), rows["rank"].to_numpy() - 1
                self._items[cells], self._scores[cells] = positions(rows["item_id"], item_ids), rows["score"].to_numpy()
                self._is_fallback[cells] = rows["fallback"].to_numpy()

    def drafted(self, experiment: LiveExperiment) -> Iterator[pa.Table]:
        """Rows of `LISTS`. `variant` is the arm that added the item, and null where it is nobody's."""
        taking_part = np.flatnonzero(assign(experiment.name, experiment.arms.values(), self._user_ids) != OUTSIDE)
        for start in range(0, len(taking_part), USERS_AT_ONCE):
            users = taking_part[start : start + USERS_AT_ONCE]
            draft = interleave(experiment.name, self._user_ids.take(users), self._items[:, users])
            owner, place = np.nonzero(is_listed := draft.items >= 0)
            team, cells = draft.team[is_listed], (draft.source[is_listed], users[owner], draft.rank[is_listed])
            variant = pa.array(self._names).take(pa.array(team, mask=team == NOBODY))
            columns = [variant, self._user_ids.take(users[owner]), (place + 1).astype(np.int32)]
            columns += [self._item_ids.take(self._items[cells]), self._scores[cells], self._is_fallback[cells]]
            yield pa.table(columns, schema=LISTS)


def teams_of(rows: pa.Table, arms: Sequence[str]) -> pa.Table:
    """Drafted rows as the readout needs them."""
    team = positions(rows["variant"], pa.array(arms)).astype(np.int8)
    return pa.table([rows["user_id"], rows["item_id"], team], schema=DRAFT)
