"""What a trial does with a variant, inside a worker."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys_pipeline.arrays import Ids, Ints, positions
from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.models.core.base import Recommender, Size, State
from recsys_pipeline.models.core.lists import BLOCK_CELLS, Lists, recommend
from recsys_pipeline.models.core.rules import ListRules
from recsys_pipeline.models.families.blend import Blend
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.split import Split
from recsys_pipeline.sweep.variants import Variant

LISTS_OF = "lists of "


@dataclass(frozen=True)
class Product:
    tables: dict[str, pa.Table]
    state: State = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)


def trial_memory(variant: Variant, size: Size) -> int:
    return variant.model().memory(size) + 40 * size.pairs


@dataclass(frozen=True)
class Task(ABC):
    """One fold's work, the same for every variant. A worker keeps the latest task, with all that it has cached."""

    key: str  # the fingerprint of the data and settings that decide a product
    tables: ParquetTables
    size: Size

    @property
    def identity(self) -> tuple[str, ...]:
        """Tasks with equal identities can share a worker's loaded fold."""
        return self.key, *self.tables

    def memory(self, variant: Variant) -> int:
        return trial_memory(variant, self.size)

    def members_of(self, variant: Variant) -> tuple[Variant, ...]:
        """The variants whose stored lists its trial reads."""
        return ()

    def with_lists(self, paths: Mapping[str, str]) -> Self:
        """The task with those lists, given by their variants' ids."""
        sources = {**self.tables.sources, **{LISTS_OF + variant: path for variant, path in paths.items()}}
        return replace(self, key=fingerprint(self.key, paths), tables=ParquetTables(sources))

    @abstractmethod
    def run(self, variant: Variant) -> Product: ...


@dataclass(frozen=True)
class ListTask(Task):
    """Fit a recommender and make its lists. Both happen at once, so a large model need never be stored."""

    window: Window
    split: Split
    depth: int
    queries: int

    @cached_property
    def fold(self) -> Fold:
        return Fold(self.window, self.split, self.tables)

    def memory(self, variant: Variant) -> int:
        scores = min(BLOCK_CELLS, self.queries * self.size.items)
        lists = 12 * scores + 60 * self.queries * self.depth
        if members := self.members_of(variant):
            return 40 * self.size.pairs + lists + 40 * self.queries * self.depth * len(members)
        if variant.model().counts_untrained_items:
            return trial_memory(variant, self.size) + lists
        return trial_memory(variant, self.size._replace(items=self._trained_items)) + lists

    @cached_property
    def _trained_items(self) -> int:
        pairs = pq.read_table(self._file("_pairs"), columns=["item"], filters=pc.field("weight") > 0)
        return pc.count_distinct(pairs["item"]).as_py()

    def members_of(self, variant: Variant) -> tuple[Variant, ...]:
        return variant.members

    def run(self, variant: Variant) -> Product:
        model, fold = variant.model(), self.fold
        assert isinstance(model, Recommender)
        members, lists = self.members_of(variant), {}
        rules = ListRules(variant.rules, fold.train) if variant.rules else None
        if not members:
            model.fit(fold.train)
        for pool, queries in fold.queries.items():
            if members and isinstance(model, Blend):
                files = [self._file(LISTS_OF + member.id) for member in members]
                stored = [read_lists(file, pool, queries.ids, fold.train.item_ids, fallback=False) for file in files]
                model.reuse(queries.ids if queries.anchors is None else queries.anchors, stored)
            lists[pool] = recommend(model, queries, self.depth, rules, variant.top)
        return self._product(variant, model, lists, rules)

    def _file(self, table: str) -> str | pa.BufferReader:
        source = self.tables.sources[table]
        return source if isinstance(source, str) else pa.BufferReader(source)

    def _product(
        self, variant: Variant, model: Recommender[Any], lists: dict[str, Lists], rules: ListRules | None
    ) -> Product:
        has_nan = any(part.has_nan for part in lists.values())
        warnings = [*model.fit_warnings, *list_doubts(has_nan, any(part.chosen.any() for part in lists.values()))]
        if rules:
            cut_short = np.concatenate([part.cut_short for part in lists.values()])
            warnings += rules.warnings(variant.top, int(cut_short.sum()), len(cut_short))
        tables = [
            lists_table(lists[pool], queries.ids, self.fold, variant.id, pool)
            for pool, queries in self.fold.queries.items()
        ]
        return Product({"recommendations": pa.concat_tables(tables)}, model.state(), {"warnings": warnings})


def list_doubts(has_nan: bool, has_opinion: bool) -> list[str]:
    """Lists that are all fallback would otherwise pass as the model's, with the value of `popular`."""
    if has_nan and not has_opinion:
        raise UserError("score() gave NaN for every item that it could list. Look for 0 / 0, or a fit that diverged")
    if has_nan:
        return ["some scores are NaN, which counts as no opinion. Give NO_OPINION where that is meant."]
    if not has_opinion:
        return ["no query got an item that the model chose, so every listed item is the popularity fallback."]
    return []


def lists_table(lists: Lists, query_ids: Ids, fold: Fold, variant: str, pool: str) -> pa.Table:
    """Rows of the `recommendations` table."""
    listed = lists.items >= 0
    query, place = (index.astype(np.int32) for index in np.nonzero(listed))
    constant = np.zeros(len(query), np.int32)
    return pa.table(
        {
            "fold": pa.DictionaryArray.from_arrays(constant, [fold.window.fold]),
            "variant": pa.DictionaryArray.from_arrays(constant, [variant]),
            "query_id": pa.DictionaryArray.from_arrays(query, query_ids),
            "rank": place + 1,
            "item_id": pa.DictionaryArray.from_arrays(lists.items[listed], fold.train.item_ids),
            "score": lists.scores[listed],
            "fallback": lists.is_fallback[listed],
            "pool": pa.DictionaryArray.from_arrays(constant, [pool]),
        }
    )


def read_lists(file: str | pa.BufferReader, pool: str, query_ids: Ids, item_ids: Ids, fallback: bool = True) -> Ints:
    """A stored variant's lists as item numbers, one row for each query. Any item not in `item_ids` comes after them."""
    text = ["query_id", "item_id", "pool"]
    columns = [*text, "rank"] if fallback else [*text, "rank", "fallback"]
    table = pq.ParquetFile(file, read_dictionary=text).read(columns, use_threads=False)
    rows = positions(table["query_id"], query_ids)
    wanted = (rows >= 0) & (positions(table["pool"], pa.array([pool])) == 0)
    if not fallback:
        wanted &= ~table["fallback"].to_numpy()
    items = positions(table["item_id"], item_ids)[wanted]
    lists = np.full((len(query_ids), pc.max(table["rank"]).as_py() or 1), -1, np.int32)
    lists[rows[wanted], table["rank"].to_numpy()[wanted] - 1] = np.where(items < 0, len(item_ids), items)
    return lists
