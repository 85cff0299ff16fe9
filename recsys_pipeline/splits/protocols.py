"""Protocols: the ways of cutting a log into training events, queries and targets.

A protocol reads the view `log`, which holds the events with a `weight` that is 0 unless the event is a positive.
Where targets follow another rule, it also has `is_target`.
It defines these tables or views:

    past      the rows of `log` that may train
    asked     query_id, user_id, time (when the list is requested; null without times), and any `anchor`:
              the item that a model is asked about in place of the user
    context   query_id and the rows of `log` that the query itself brings along (optional)
    outcomes  query_id and the rows of `log` that judge its list; those with a weight become targets

It may also define `silent`: the query_id of sessions with no event after their query.
It returns any further counts for the `folds` table.
"""

from collections.abc import Callable
from typing import TypeAlias

from recsys_pipeline.splits import item_page, leave_last_out, next_purchase, untimed, window
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.sql import Connection
from recsys_pipeline.study.split import Split

Protocol: TypeAlias = Callable[[Connection, Split, Window], dict[str, int]]

PROTOCOLS: dict[str, Protocol] = {
    "window": window.cut,
    "leave-last-out": leave_last_out.cut,
    "next-purchase": next_purchase.cut,
    "item-page": item_page.cut,
    "untimed": untimed.cut,
}
