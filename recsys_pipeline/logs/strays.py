"""Finding the few rows that a wrong clock has put after the log's real end.

Folds and "the last 14 days" count back from the last event, so one such row would move them all.
"""

from collections.abc import Mapping
from datetime import date

import numpy as np

WEEKS_COMPARED = 4
TRICKLE = 0.01  # of the events that the log's usual pace would have brought
QUIET_DAY = 0.1  # of a usual day's events
FEW_ROWS = 2  # a day with no more than these is quiet in any log


def first_stray_day(events_by_day: Mapping[date, int]) -> date | None:
    """The day from which on there is only a trickle of rows, next to the weeks before it.

    A log of 40 events a day that ends in January has strays in one row of March. It has none in a busy day of
    March, since a shop may close for a while.
    """
    dates = sorted(events_by_day)
    days = np.array([day.toordinal() for day in dates])
    counts = np.array([events_by_day[day] for day in dates])
    so_far = np.cumsum(counts)
    for last in range(len(days) - 1):
        if so_far[-1] - so_far[last] > max(TRICKLE * so_far[-1], FEW_ROWS):
            continue
        pace = _events_a_day(days[: last + 1], counts[: last + 1])
        # The day after the last busy one is real however quiet it is: the export may have run just after midnight.
        first = last + 1 + int(days[last + 1] == days[last] + 1)
        later, waited = counts[first:], days[first:] - days[last]
        is_quiet = later <= max(QUIET_DAY * pace, FEW_ROWS)
        if len(later) and is_quiet.all() and (np.cumsum(later) <= TRICKLE * pace * waited).all():
            return dates[first]
    return None


def _events_a_day(days: np.ndarray, counts: np.ndarray) -> float:
    """By the median of the last weeks, so that one burst does not set the pace."""
    weeks_back = (days[-1] - days) // 7
    return float(np.median(np.bincount(weeks_back, counts)[:WEEKS_COMPARED])) / 7
