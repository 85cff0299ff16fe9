"""Protocols: the ways of cutting a log into training events, queries and targets.

A protocol reads the view `log`, which holds the events with a `weight` that is 0 unless the event is a positive.
It defines four tables or views:

    past      the rows of `log` that may train
    asked     query_id, user_id, time (when the list is requested; null without times)
    context   query_id and the rows of `log` that the query itself brings along
    outcomes  query_id and the rows of `log` that judge its list; those with a weight become targets

It may also define `silent`: the query_id of sessions with no event after their query.
It returns any further counts for the `folds` table.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TypeAlias

from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.sql import Connection
from recsys_pipeline.study.split import Split

Protocol: TypeAlias = Callable[[Connection, Split, Window], dict[str, int]]

PROTOCOLS = {
    "window": "window",
    "leave-last-out": "leave_last_out",
    "next-purchase": "next_purchase",
    "untimed": "untimed",
}

NO_CONTEXT = "CREATE VIEW context AS SELECT user_id AS query_id, * FROM log LIMIT 0"


def protocol(name: str) -> Protocol:
    return import_module(f"{__package__}.{PROTOCOLS[name]}").cut
