"""Answering one request, through the code that makes the batch run's lists."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Ints
from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.serving.fitted import Fitted, candidates_of
from recsys_pipeline.serving.messages import Event, Item, Request, Response
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.splits.relevance import requested_weight
from recsys_pipeline.splits.training import EVENT_COLUMNS, Histories
from recsys_pipeline.study.study import Study

HEAVIEST = 1e9  # a request's value may be any number, and a weight must fit float32 even when squared


class Service:
    def __init__(self, fitted: Fitted, study: Study) -> None:
        self.variant, self.fold = fitted.variant, fitted.fold.window.fold
        self._model, self._train, self._log, self._relevance = fitted.model, fitted.train, study.log, study.relevance
        self._rules, self._pages = fitted.rules, fitted.pages
        self._item_ids = self._train.item_ids.to_pylist()
        self._items = {name: number for number, name in enumerate(self._item_ids)}
        self._users = {name: number for number, name in enumerate(self._train.user_ids.to_pylist())}
        self._schema = fitted.fold.tables["_context"].select(EVENT_COLUMNS).schema
        # The first answer loads and compiles what all later ones use.
        self.example = {"user_id": next(iter(self._users)), "events": [{"item_id": self._item_ids[0]}], "k": 5}
        self.answer(Request.model_validate(self.example))

    def answer(self, request: Request) -> Response:
        lists = recommend(self._model, self._query(request), request.k, self._rules)
        places = zip(lists.items[0].tolist(), lists.scores[0].tolist(), lists.is_fallback[0].tolist(), strict=True)
        items = [
            Item(item_id=self._item_ids[item], score=score, fallback=fallback)
            for item, score, fallback in places
            if item >= 0
        ]
        named = {*(event.item_id for event in request.events), *request.exclude, *(request.only or ())}
        return Response(
            variant=self.variant,
            items=items,
            fallback=not lists.chosen[0],
            unknown_user=request.user_id is not None and request.user_id not in self._users,
            unknown_items=sorted(name for name in named if name and name not in self._items),
        )

    def _query(self, request: Request) -> Queries:
        candidates = candidates_of(self._train, self._numbers(request.exclude or None), self._numbers(request.only))
        if self._train.split.is_item_page:
            anchor = self._latest_item(request.events)
            return self._pages(pa.array([anchor]), np.array([self._items.get(anchor, -1)]), candidates)
        rows = [
            {
                "time": self._microseconds(event.time) if event.time else self._train.cutoff + place * 1_000_000,
                "item": self._items.get(event.item_id or "", -1),
                "session": 0,
                "event": event.event,
                "value": event.value,
                "weight": self._weight(event),
            }
            for place, event in enumerate(request.events)
        ]
        rows.sort(key=lambda row: (row["time"], row["item"]))
        context = Histories(np.array([0, len(rows)]), pa.Table.from_pylist(rows, self._schema))
        time = context.time[-1] if rows else self._train.cutoff
        ids, user = pa.array([request.session_id or request.user_id or ""]), self._users.get(request.user_id or "", -1)
        return Queries(self._train, ids, np.array([user]), np.array([time]), context, candidates)

    def _latest_item(self, events: Sequence[Event]) -> str:
        """The page that the visitor is on. A list for anything more was never evaluated."""
        in_order = sorted(events, key=lambda event: self._microseconds(event.time) if event.time else 0)
        return next((event.item_id for event in reversed(in_order) if event.item_id), "")

    def _numbers(self, item_ids: Sequence[str] | None) -> Ints | None:
        return None if item_ids is None else np.array([self._items.get(name, -1) for name in item_ids], np.int32)

    def _microseconds(self, time: datetime) -> int:
        return round(self._log.moment(time).timestamp() * 1e6)

    def _weight(self, event: Event) -> float:
        return min(requested_weight(self._relevance, event.event, event.value), HEAVIEST) if event.item_id else 0.0
