"""Team-draft interleaving: one list from several arms, in which each item remembers the arm that added it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Ids, Ints, hash_ids, mix
from recsys_pipeline.kernel import kernel

NOBODY = -1  # the team of an item that earns no credit
USERS_AT_ONCE = 50_000


class Draft(NamedTuple):
    """Each is [user, place]. `source` and `rank` say where an item stands in the arms' own lists."""

    items: Ints  # -1 where the list has ended
    team: Ints
    source: Ints
    rank: Ints


def interleave(seed: str, user_ids: Ids, lists: Ints) -> Draft:
    """`lists` is [arm, user, place], with -1 where one ends. A longer draft of the same lists begins the same."""
    arms, users, k = lists.shape
    draft = Draft(*np.full((4, users, k), -1, np.int32))
    coins = mix(hash_ids(user_ids), hash_ids(pa.array([seed])))
    for start in range(0, users, USERS_AT_ONCE):
        part = slice(start, start + USERS_AT_ONCE)
        tosses = mix(coins[part, None, None], np.arange(k * arms, dtype=np.uint64).reshape(k, arms))
        _draft(np.ascontiguousarray(lists[:, part]), tosses.argsort(axis=2), *(column[part] for column in draft))
    return draft


@kernel()
def _draft(lists: Ints, orders: Ints, items: Ints, team: Ints, source: Ints, rank: Ints) -> None:
    """`orders` is [user, round, turn]. In each round every arm adds its best item that is not listed yet."""
    arms, users, k = lists.shape
    best, following = np.empty(arms, np.int64), np.empty(arms, np.int64)
    for user in range(users):
        following[:] = 0
        length = turn = 0
        while length < k:
            for arm in range(arms):
                while following[arm] < k and _is_among(lists[arm, user, following[arm]], items[user, :length]):
                    following[arm] += 1
                best[arm] = lists[arm, user, following[arm]] if following[arm] < k else -1
            if best.max() < 0:
                break
            # An item that all would add next shows no preference, and neither does one that has no rival left. That
            # is asked only between rounds: within one, the answer would depend on who went first.
            arm = orders[user, turn // arms, turn % arms]
            if best[arm] < 0 or (turn % arms == 0 and (best.min() == best.max() or best.min() < 0)):
                arm, team[user, length] = int((best >= 0).argmax()), NOBODY
            else:
                team[user, length] = arm
                turn += 1
            items[user, length], source[user, length], rank[user, length] = best[arm], arm, following[arm]
            length += 1


@kernel()
def _is_among(item: int, listed: Ints) -> bool:
    for other in listed:  # noqa: SIM110 (numba compiles no generator)
        if other == item:
            return True
    return False
