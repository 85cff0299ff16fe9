"""A fold in memory, whichever protocol cut it."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from recsys_pipeline.arrays import Ids, offsets_of, positions
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.training import EVENT_COLUMNS, Histories, Training, microseconds
from recsys_pipeline.study.split import Split

TESTS = ("logged", "random", "dense")


def pool_of(test: str) -> str:
    """Which lists a test judges: those drawn from the whole catalogue, or from a dense test's items."""
    return "dense" if test == "dense" else "catalogue"


class Fold:
    # Trials get these tables and no others, so no model can read a target.
    VISIBLE = ("_users", "_catalogue", "_train", "_pairs", "_requests", "_context", "_candidates", "_introduced")

    def __init__(
        self, window: Window, split: Split, tables: Mapping[str, pa.Table], new_for_days: float | None = None
    ) -> None:
        self.window, self.split, self.tables, self.new_for_days = window, split, tables, new_for_days
        self.train = Training(window, split, tables)

    @cached_property
    def queries(self) -> dict[str, Queries]:
        """The queries of each pool, in the order of their ids."""
        requests = self.tables["_requests"]
        pools = requests["pool"].unique().to_pylist()
        return {pool: self._queries(pool, requests.filter(pc.field("pool") == pool)) for pool in pools}

    @cached_property
    def targets(self) -> dict[str, pa.Table]:
        """query_id, item_id, value and time, for each test that has a target, in the order of `TESTS`."""
        targets = self.tables["targets"]
        return {test: rows for test in TESTS if (rows := targets.filter(pc.field("test") == test)).num_rows}

    def _queries(self, pool: str, requests: pa.Table) -> Queries:
        ids = requests["query_id"].combine_chunks()
        context = self.tables["_context"]
        owners = positions(context["query_id"], ids)
        histories = Histories(
            offsets_of(owners[owners >= 0], len(ids)),
            context.filter(owners >= 0).select(EVENT_COLUMNS).combine_chunks(),
        )
        candidates = self._candidates(ids) if pool == "dense" else self.train.listable
        anchors = requests["anchor"].combine_chunks() if "anchor" in requests.column_names else None
        users, times = requests["user"].to_numpy(), microseconds(requests["time"])
        return Queries(self.train, ids, users, times, histories, candidates, anchors)

    def _candidates(self, ids: Ids) -> csr_array:
        table = self.tables["_candidates"]
        for_all = table["query_id"].null_count > 0
        rows = np.zeros(len(table), np.int32) if for_all else positions(table["query_id"], ids)
        items = table["item"].to_numpy()
        kept = (rows >= 0) & self.train.eligible[items]
        rows, items = rows[kept], items[kept]
        shape = (1 if for_all else len(ids), self.train.n_items)
        return csr_array((np.ones(len(rows), bool), (rows, items)), shape=shape)
