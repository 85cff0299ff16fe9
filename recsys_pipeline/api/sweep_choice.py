"""Which named sweep suits a log, and whether its users come back to the same items."""

from typing import NamedTuple

from recsys_pipeline.sql import Connection, row, scalar
from recsys_pipeline.study.sources import Log

HABITUAL = 0.3  # from this share of repeats, a test without them would miss much of what users do
FEW_USERS = 200


class Choice(NamedTuple):
    sweep: str
    reason: str
    repeat_share: float = 0.0

    @property
    def has_habits(self) -> bool:
        return self.repeat_share >= HABITUAL


def choose_sweep(db: Connection, log: Log, is_rated: bool, is_target: str) -> Choice:
    """Reads `seen`: who had which item when. `is_target` is SQL over it."""
    users = scalar(db, "SELECT count(DISTINCT owner) FROM seen")
    repeats, one_day = _repeats_and_one_day_users(db, is_target) if log.columns.time else (0.0, 0.0)
    # Session models live on the order of events in a day. Plain dates have one time of day, or two with summer time.
    has_clock = scalar(db, "SELECT count(DISTINCT epoch(time)::BIGINT % 86400) FROM seen") > 2
    if users < FEW_USERS:
        sweep, why = "quick", f"{users:,} users are too few to tell 150 variants apart"
    elif not log.columns.time:
        sweep, why = "untimed-ratings", "There are no times"
    elif is_rated and repeats < HABITUAL:
        sweep, why = "media", f"Events have ratings, and {repeats:.0%} of the latest are repeats"
    elif has_clock and not log.columns.user:
        sweep, why = "sessions", "The log knows sessions and no users"
    elif has_clock and log.columns.event and scalar(db, "SELECT count(DISTINCT event) FROM seen") > 1:
        sweep, why = "sessions", "Events have several types, as in a clickstream"
    elif repeats >= HABITUAL:
        sweep, why = "repeat-purchases", f"{repeats:.0%} of the latest targets are repeats"
    elif has_clock and one_day > 0.5:
        sweep, why = "sessions", f"{one_day:.0%} of the users were active on one day only"
    elif not has_clock:
        sweep, why = (
            "media",
            f"There are dates without clock times, and {repeats:.0%} of the latest targets are repeats",
        )
    else:
        sweep, why = "media", f"Users come back, but only {repeats:.0%} of the latest targets are repeats"
    return Choice(sweep, f'{why}, so the sweep is "{sweep}".', repeats)


def _repeats_and_one_day_users(db: Connection, is_target: str) -> tuple[float, float]:
    """A repeat is an item that its user had on an earlier day. The log's start has none, so its last quarter counts."""
    return row(
        db,
        f"""WITH days AS (
            SELECT owner, item, time::DATE AS day, bool_or({is_target}) AS is_target
            FROM seen WHERE time NOT NULL GROUP BY ALL),
        marked AS (SELECT day, is_target, day > min(day) OVER (PARTITION BY owner, item) AS is_repeat FROM days),
        users AS (SELECT min(day) = max(day) AS has_one_day FROM days GROUP BY owner)
        SELECT coalesce(avg(is_repeat::INT), 0), (SELECT coalesce(avg(has_one_day::INT), 0) FROM users)
        FROM marked WHERE is_target AND day >= (SELECT quantile_disc(day, 0.75) FROM days)""",
    )
