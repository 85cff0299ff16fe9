"""Answering one request, through the code that makes the batch run's lists."""

from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from recsys_pipeline.models.base import Recommender
from recsys_pipeline.models.lists import recommend
from recsys_pipeline.serving.messages import Event, Item, Request, Response
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.relevance import weight_sql
from recsys_pipeline.splits.training import EVENT_COLUMNS, Histories
from recsys_pipeline.sql import reader
from recsys_pipeline.study.study import Study


class Service:
    def __init__(self, variant: str, model: Recommender[Any], fold: Fold, study: Study) -> None:
        self.variant, self.fold = variant, fold.window.fold
        self._model, self._train, self._study = model, fold.train, study
        self._item_ids = self._train.item_ids.to_pylist()
        self._items = {name: number for number, name in enumerate(self._item_ids)}
        self._users = {name: number for number, name in enumerate(self._train.user_ids.to_pylist())}
        self._schema = fold.tables["_context"].select(EVENT_COLUMNS).schema
        self._weight = lru_cache(10_000)(self._weigh)
        # The first answer loads and compiles what all later ones use.
        self.answer(Request(user_id=next(iter(self._users)), events=[Event(item_id=self._item_ids[0])]))

    def answer(self, request: Request) -> Response:
        lists = recommend(self._model, self._query(request), request.k)
        items = [
            Item(item_id=self._item_ids[item], score=score, fallback=fallback)
            for item, score, fallback in zip(*(own[0].tolist() for own in (*lists[:2], lists.is_fallback)), strict=True)
            if item >= 0
        ]
        return Response(
            variant=self.variant,
            items=items,
            fallback=not lists.chosen[0],
            unknown_user=request.user_id is not None and request.user_id not in self._users,
            unknown_items=sorted(
                {own.item_id for own in request.events if own.item_id and own.item_id not in self._items}
            ),
        )

    def _query(self, request: Request) -> Queries:
        rows = [
            {
                "time": self._microseconds(event.time) if event.time else self._train.cutoff + place * 1_000_000,
                "item": self._items.get(event.item_id or "", -1),
                "session": 0,
                "event": event.event,
                "value": event.value,
                "weight": self._weight(event.event, event.value) if event.item_id else 0.0,
            }
            for place, event in enumerate(request.events)
        ]
        rows.sort(key=lambda row: (row["time"], row["item"]))
        context = Histories(np.array([0, len(rows)]), pa.Table.from_pylist(rows, self._schema))
        time = context.time[-1] if rows else self._train.cutoff
        ids = pa.array([request.session_id or request.user_id or ""])
        return Queries(
            self._train, ids, np.array([self._users.get(request.user_id or "", -1)]), np.array([time]), context
        )

    def _microseconds(self, time: datetime) -> int:
        return round(self._study.log.moment(time).timestamp() * 1e6)

    def _weigh(self, event: str | None, value: float | None) -> float:
        """By the study's relevance rule. An event without a value is taken to pass its threshold."""
        row = "SELECT '' AS item_id, $1::VARCHAR AS event, coalesce($2::DOUBLE, 'inf') AS value"
        with reader() as db:
            return db.execute(f"SELECT {weight_sql(self._study.relevance)} FROM ({row})", [event, value]).fetchall()[0][
                0
            ]
