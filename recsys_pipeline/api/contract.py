"""`check_recommender`: what every family must do, tried on a small simulated log."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.core.base import Recommender, Size
from recsys_pipeline.models.core.isolation import Isolated
from recsys_pipeline.models.core.lists import Lists, recommend
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.cutting import fold_in_memory
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.rules import define_items
from recsys_pipeline.sql import connect
from recsys_pipeline.study.section import explain
from recsys_pipeline.study.split import Split
from recsys_pipeline.sweep.validity import list_faults

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)
USERS, GROUPS, GROUP_ITEMS, EVENTS_EACH, WEEKS = 120, 4, 12, 10, 4
DEPTH = 10
BLOCK = 7


def check_recommender(cls: type[Recommender[Any]], *, allow_repeats: bool | None = None, **params: Any) -> None:
    """Check that a class keeps the contract of a recommender. It takes a second, so it suits a unit test.

    The class is fitted on a small simulated shop: 120 users, who view and purchase 48 items that have text and
    categories. It must score every query without NaN, give the same lists when it is fitted again and when it is
    restored from its `state()`, score a query alike whichever others come with it, and cope with a new user and with
    a new session. How good its lists are is not checked: a study does that.

    Args:
        cls: a subclass of `Recommender`.
        allow_repeats: whether lists may hold items that the user has had before, as with `split.repeats = true`. The
            shop's users then also buy again. A field of this name in the class's `Config` gets the value too.
        **params: values for the fields of its `Config`.

    Raises:
        UserError: with each part of the contract that the class breaks. An error in its own code is raised as it is.

    >>> from recsys_pipeline.models.families.popular import Popular
    >>> check_recommender(Popular, days=7)
    """
    if not (isinstance(cls, type) and issubclass(cls, Recommender)):
        raise UserError(f"{cls!r} is no subclass of recsys_pipeline.Recommender. Pass the class itself.")
    if allow_repeats is not None and "allow_repeats" in cls.Config.model_fields:
        params["allow_repeats"] = allow_repeats
    try:
        config = cls.Config.model_validate(params)
    except ValidationError as error:
        raise UserError(f"{cls.__name__}: {explain(error)}") from None
    if broken := list(_breaches(lambda: Isolated(cls(config)), bool(allow_repeats))):
        raise UserError("\n- ".join([f"{cls.__name__} breaks the contract of a recommender:", *broken]))


def _breaches(new_model: Callable[[], Recommender[Any]], allow_repeats: bool) -> Iterator[str]:
    fold, model = _simulated_fold(Split(repeats=allow_repeats)), new_model()
    queries = fold.queries["catalogue"]
    model.fit(fold.train)
    lists = recommend(model, queries, DEPTH)
    if lists.has_nan:
        yield "score() gives NaN. Give NO_OPINION where that is meant."
    elif not lists.chosen.any():
        fault = "score() has no opinion on any item that could be listed, so every list is the popularity fallback."
        yield fault if allow_repeats else f"{fault} If it lists what a user has had before, pass allow_repeats=True."
    yield from (f"{count} {fault}." for fault, count in list_faults(lists.items, queries).items())
    if not _are_alike(recommend(model, queries, DEPTH), lists):
        yield "score() gives other scores when it is called again. It must not change the model."
    blocks = [recommend(model, block, DEPTH) for block in queries.blocks(BLOCK)]
    if not np.allclose(np.vstack([block.scores for block in blocks]), lists.scores, rtol=1e-3, atol=1e-4):
        yield "A query's scores depend on the other queries of its block. Do not normalise or draw across rows."
    again, restored = new_model(), new_model()
    again.fit(fold.train)
    if not _are_alike(recommend(again, queries, DEPTH), lists):
        yield "A second fit gives other lists. Draw random numbers from np.random.default_rng(self.config.seed)."
    else:
        restored.restore(fold.train, model.state())
        if not _are_alike(recommend(restored, queries, DEPTH), lists):
            yield "restore(train, state()) gives other lists than the fit. Store every array that score() reads."
    if not 0 <= model.memory(Size(10, 10, 50, 50)) <= model.memory(Size(10**6, 10**5, 10**7, 10**7)):
        yield "memory(size) must not be negative, nor fall as the data grow."
    by_session, model = _simulated_fold(Split(protocol="next-purchase")), new_model()
    model.fit(by_session.train)
    if recommend(model, by_session.queries["catalogue"], DEPTH).has_nan and not lists.has_nan:
        yield "score() gives NaN for a session. A query may bring events of its own, and its `user` may be -1."


def _are_alike(first: Lists, second: Lists) -> bool:
    return np.array_equal(first.items, second.items)


def _purchases_again(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each purchase of the first week recurs every week, since a model may wait for a habit to show."""
    early = [event for event in events if event["event"] == "purchase" and event["time"] < MONDAY + timedelta(weeks=1)]
    return [
        event | {"time": event["time"] + timedelta(weeks=weeks), "session_id": f"{event['session_id']}+{weeks}"}
        for event in early
        for weeks in range(1, WEEKS)
    ]


def _simulated_fold(split: Split) -> Fold:
    """Each user takes items of one group. One item is ineligible, and the test week has a new user."""
    rng, events = np.random.default_rng(0), []
    for user in range(USERS):
        for place, item in enumerate(rng.permutation(GROUP_ITEMS)[:EVENTS_EACH]):
            time = MONDAY + timedelta(weeks=WEEKS * (place + rng.random()) / EVENTS_EACH)
            visit = {"user_id": f"u{user}", "session_id": f"s{user}-{place}", "item_id": f"g{user % GROUPS}-{item:02}"}
            events.append(visit | {"time": time, "event": "view", "value": 1.0})
            if place % 2:
                events.append(visit | {"time": time + timedelta(minutes=1), "event": "purchase", "value": item + 1.0})
    if split.repeats:
        events += _purchases_again(events)
    events.append(events[0] | {"user_id": "new", "session_id": "new", "time": MONDAY + timedelta(weeks=WEEKS - 0.5)})
    items = [
        {"item_id": f"g{group}-{item:02}", "title": f"Thing {item}", "text": f"style{group} thing"}
        | {"categories": [f"g{group}"], "eligible": (group, item) != (0, 0)}
        for group in range(GROUPS)
        for item in range(GROUP_ITEMS)
    ]
    start = MONDAY + timedelta(weeks=WEEKS - 1)
    with connect() as db:
        db.register("simulated", pa.Table.from_pylist(events))
        db.register("described", pa.Table.from_pylist(items))
        db.execute("""
            CREATE VIEW log AS SELECT *, 'logged' AS exposure, 1::FLOAT AS weight FROM simulated;
            CREATE VIEW test_log AS FROM log LIMIT 0;
            CREATE VIEW item_table AS SELECT *, NULL::FLOAT[] AS vector FROM described""")
        define_items(db, start)
        return fold_in_memory(db, split, Window(start.date().isoformat(), start=start, end=start + timedelta(weeks=1)))
