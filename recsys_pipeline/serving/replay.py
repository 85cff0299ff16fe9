"""Sending a fold's queries to a real server, and measuring its answers."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Ints, positions
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.splits.queries import Queries
from recsys_pipeline.study.serving import Serving

OUTSIDE = "(an item outside the catalogue)"


def replay_fold(
    address: str,
    fold: Fold,
    variant: str,
    lists: Ints,
    k: int,
    settings: Serving,
    progress: Callable[[str, int, int], None],
) -> pd.DataFrame:
    """One row for all queries, and one for each kind of them. `lists` are the batch run's."""
    queries = fold.queries["catalogue"]
    rows = np.sort(np.argsort(queries.hashes)[: settings.max_queries])
    item_ids = [*fold.train.item_ids.to_pylist(), OUTSIDE]
    with ThreadPoolExecutor(settings.clients) as clients:
        bodies, batch = list(_bodies(queries.take(rows), item_ids, k)), lists[rows, :k]
        done: list[None] = []

        def check(number: int, items: list[str]) -> bool:
            done.append(None)
            progress("Replaying", len(done), len(rows))
            return items == [item_ids[item] for item in batch[number] if item >= 0]

        shares = np.array_split(np.arange(len(rows)), settings.clients)
        by_client = clients.map(lambda numbers: _client(address, numbers, bodies, check), shares)
        answers = [answer for of_client in by_client for answer in of_client]
    frame = pd.DataFrame(answers, columns=["ms", "failed", "empty_list", "fallback", "differs"])
    kinds = _kinds(fold, queries)[rows]
    groups = {"all": frame} | {str(kind): frame[kinds == kind] for kind in np.unique(kinds)}
    labels = {"fold": fold.window.fold, "variant": variant, "clients": settings.clients}
    return pd.DataFrame([labels | {"kind": kind} | _summary(group) for kind, group in groups.items()])


def _bodies(queries: Queries, item_ids: list[str], k: int) -> Iterator[bytes]:
    events, users = queries.context.table.to_pylist(), [*queries.train.user_ids.to_pylist(), None]
    for number, name in enumerate(queries.ids.to_pylist()):
        session = [
            {
                "item_id": item_ids[row["item"]],
                "event": row["event"],
                "value": row["value"],
                "time": row["time"].isoformat(),
            }
            for row in events[queries.context.offsets[number] : queries.context.offsets[number + 1]]
        ]
        yield json.dumps(
            {"session_id": name, "user_id": users[queries.user[number]], "events": session, "k": k}
        ).encode()


def _client(
    address: str, numbers: Ints, bodies: list[bytes], check: Callable[[int, list[str]], bool]
) -> list[tuple[float, bool, bool, bool, bool]]:
    answers = []
    with closing(HTTPConnection(address, timeout=30)) as connection:
        for number in numbers:
            started = time.perf_counter()
            try:
                connection.request("POST", "/recommend", bodies[number], {"Content-Type": "application/json"})
                response = connection.getresponse()
                content, failed = response.read(), response.status != 200
            except (OSError, HTTPException):
                connection.close()
                failed = True
            elapsed = 1000 * (time.perf_counter() - started)
            answer: dict[str, Any] = {"items": [], "fallback": False} if failed else json.loads(content)
            items = [item["item_id"] for item in answer["items"]]
            same = check(number, items)
            answers.append((elapsed, failed, not (failed or items), answer["fallback"], not (failed or same)))
    return answers


def _kinds(fold: Fold, queries: Queries) -> np.ndarray:
    kinds = np.full(len(queries), "unknown", object)
    named = {"known": fold.tables["targets"]["query_id"]}
    if "_silent" in fold.tables:
        named["no event after the query"] = fold.tables["_silent"]["query_id"]
    for kind, ids in named.items():
        kinds[positions(queries.ids, ids.unique()) >= 0] = kind
    return kinds


def _summary(answers: pd.DataFrame) -> dict[str, float]:
    percentiles = {f"p{percent}_ms": answers.ms.quantile(percent / 100) for percent in (50, 95, 99)}
    names = {"failed": "failure", "empty_list": "empty", "fallback": "fallback", "differs": "mismatch"}
    return {
        "queries": len(answers),
        **percentiles,
        **{f"{name}_share": answers[column].mean() for column, name in names.items()},
    }
