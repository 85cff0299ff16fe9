"""Which protocol and test weeks suit a log. It reads `seen`: who had which item when."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from recsys_pipeline.errors import UserError
from recsys_pipeline.splits.checks import WINDOWS_COMPARED, is_thin
from recsys_pipeline.sql import Connection, scalar
from recsys_pipeline.study.sources import Log
from recsys_pipeline.study.split import Split

ENOUGH = Split().min_known_queries
NAME_TIME = "Pass --column time=NAME."


@dataclass
class SplitChoice:
    known_queries: float  # about so many, in all its tests together
    keys: dict[str, Any] = field(default_factory=dict)  # of [split]
    reasons: dict[str, str] = field(default_factory=dict)  # by key

    def add(self, key: str, value: Any, reason: str) -> None:
        self.keys[key], self.reasons[key] = value, reason


def choose_split(db: Connection, log: Log, is_target: str, protocol: str | None) -> SplitChoice:
    """`is_target` is SQL over `seen`, and `protocol` that of a preset or the one asked for."""
    if protocol == "item-page":
        return _choose_for_item_pages(db, log, is_target)
    users = scalar(db, f"SELECT count(DISTINCT owner) FROM seen WHERE {is_target}")
    choice = SplitChoice(users)
    if not log.columns.time:
        pairs = scalar(db, f"SELECT count(DISTINCT (owner, item)) FROM seen WHERE {is_target}")
        choice = SplitChoice(min(users, Split().test_share * pairs))
        choice.add("protocol", "untimed", "There are no times, so a fifth of the positives is held out at random.")
    elif protocol == "leave-last-out":
        return choice
    elif windows := _choose_windows(db, _weekly_users(db, log, is_target), ENOUGH):
        return windows
    else:
        reason = "Too few users are active in the last weeks, so each one's last positive is the test."
        choice.add("protocol", "leave-last-out", reason)
    if users < 5 * ENOUGH:
        choice.add("min_known_queries", 1, "The log has very few users, so expect wide intervals.")
    return choice


def _choose_for_item_pages(db: Connection, log: Log, is_target: str) -> SplitChoice:
    """With no known queries where no whole week has a session of two items."""
    if not log.columns.time:
        raise UserError(f"{log.path[0]}: item pages are judged on later weeks, but there are no times. {NAME_TIME}")
    db.execute(f"SET TimeZone = '{log.timezone}'")
    gap = f"to_microseconds({log.session_gap // timedelta(microseconds=1)})"
    weeks = dict(
        db.execute(f"""SELECT date_trunc('week', began)::DATE, count(*) FROM (
                SELECT min(time) AS began FROM (
                    SELECT *, sum(opens::INT) OVER (PARTITION BY visit ORDER BY time) AS session FROM (
                        SELECT *, coalesce(time > lag(time) OVER (PARTITION BY visit ORDER BY time) + {gap}, true)
                            AS opens
                        FROM seen))
                GROUP BY visit, session HAVING min(item) < max(item) AND bool_or({is_target}))
            GROUP BY ALL""").fetchall()
    )
    reason = "Each session asks with its first item, and is judged by its other items."
    choice = _choose_windows(db, weeks, ENOUGH) or _choose_windows(db, weeks, 1) or SplitChoice(0)
    choice.keys, choice.reasons = {"protocol": "item-page"} | choice.keys, {"protocol": reason} | choice.reasons
    if choice.known_queries < 5 * ENOUGH:
        choice.add("min_known_queries", 1, "Few sessions have two items or more, so expect wide intervals.")
    return choice


def _weekly_users(db: Connection, log: Log, is_target: str) -> dict[date, int]:
    """Those with a target that was new to them when the week began."""
    db.execute(f"SET TimeZone = '{log.timezone}'")
    return dict(
        db.execute(f"""SELECT week, count(DISTINCT owner) FROM (
                SELECT owner, date_trunc('week', min(time))::DATE AS week FROM seen GROUP BY owner, item
                HAVING date_trunc('week', min(time) FILTER ({is_target}))::DATE = week)
            GROUP BY week""").fetchall()
    )


def _choose_windows(db: Connection, weeks: dict[date, int], enough: int) -> SplitChoice | None:
    """As many of the last whole weeks as have enough known queries."""
    if not (busy := [week for week, known in weeks.items() if known >= enough]):
        return None
    after = scalar(db, "SELECT max(time)::DATE + 1 FROM seen")
    latest = after - timedelta(days=after.weekday() + 7)
    last, usable = min(latest, max(busy)), 0
    events = dict(
        db.execute("SELECT date_trunc('week', time)::DATE AS week, count(*) FROM seen GROUP BY week").fetchall()
    )
    earlier = [events.get(last - timedelta(weeks=back), 0) for back in range(1, WINDOWS_COMPARED + 1)]
    if is_thin(events.get(last, 0), earlier):
        last -= timedelta(weeks=1)
    while usable < 4 and (week := last - timedelta(weeks=usable)) in busy and week > min(busy):
        usable += 1
    if (
        not usable
        or max(weeks.values()) > 100 * weeks[last]
        or ((latest - last).days > 28 and len(busy) < len(weeks) / 2)
    ):
        return None
    choice = SplitChoice(sum(weeks[last - timedelta(weeks=back)] for back in range(usable)))
    choice.add("folds", max(usable - 1, 1), f"Test weeks with enough data: {usable}, the last from {last}.")
    choice.keys["holdout"] = usable > 1
    if last != latest:
        choice.add("last_window", last, "Later weeks hold too few events. Remove this once the log has grown.")
    return choice
