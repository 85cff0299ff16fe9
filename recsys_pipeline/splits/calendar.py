"""Which weeks and which test windows a study has."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from recsys_pipeline.errors import UserError
from recsys_pipeline.study.study import Study

ALL = "all"  # the key of whatever is not cut by time
QUARTER = 13  # weeks


@dataclass(frozen=True)
class Window:
    """A fold's test period, [start, end). Protocols without windows have neither."""

    fold: str
    role: str = "validation"
    start: datetime | None = None
    end: datetime | None = None


def window_of(study: Study, fold: str, role: str = "validation") -> Window:
    if not study.split.has_windows:
        return Window(ALL)
    try:
        first = date.fromisoformat(fold)
    except ValueError:
        raise UserError(f"'{fold}' is no fold. Name a fold by its first day, such as 2024-03-04.") from None
    if first.weekday():
        raise UserError(f"'{fold}' is no fold: a window starts on a Monday.")
    end = first + timedelta(weeks=study.split.window_weeks)
    return Window(fold, role, study.log.moment(first), study.log.moment(end))


def windows(study: Study, last_day: date | None) -> list[Window]:
    """The validation windows and then the holdout. The last is the latest whose final day the log reaches."""
    split = study.split
    if not split.has_windows or last_day is None:
        return [Window(ALL)]
    length = timedelta(weeks=split.window_weeks)
    after = last_day + timedelta(days=1)
    last = split.last_window or after - timedelta(days=after.weekday()) - length
    roles = ["validation"] * split.folds + ["holdout"] * split.holdout
    return [
        window_of(study, (last - length * (len(roles) - 1 - place)).isoformat(), role)
        for place, role in enumerate(roles)
    ]


def week_partitions(weeks: Iterable[str]) -> dict[str, list[str]]:
    """Each partition's weeks. Recent weeks stand alone, and the first partition holds the distant past.

    The boundary lies 26 to 38 weeks back and moves once a quarter, so a new week seldom touches old ones.
    """
    weeks = sorted(set(weeks))
    if weeks == [ALL] or not weeks:
        return {week: [week] for week in weeks}
    days = 7 * QUARTER
    boundary = date.fromordinal(max(0, date.fromisoformat(weeks[-1]).toordinal() // days - 2) * days + 1).isoformat()
    past = [week for week in weeks if week < boundary]
    return ({past[0]: past} if past else {}) | {week: [week] for week in weeks[len(past) :]}
