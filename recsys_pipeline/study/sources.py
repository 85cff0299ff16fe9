"""The sections that describe the user's files."""

from datetime import date, datetime, timedelta
from typing import Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from recsys_pipeline.study.section import Duration, Names, Paths, Section


class Source(Section):
    """Where a table is, and how to read it."""

    path: Paths = Field(min_length=1)
    header: Names | None = None  # column names, for a file that has none
    where: str | None = None  # SQL over the file's columns, all of them text
    extra: Names = ()  # further columns to keep, as text named `extra_<column>`


class EventColumns(Section):
    user: str | None = None
    session: str | None = None
    item: str
    time: str | None = None
    event: str | None = None
    value: str | None = None
    exposure: str | None = None

    @model_validator(mode="after")
    def _has_an_owner(self) -> Self:
        if not (self.user or self.session):
            raise ValueError("name a `user` column, a `session` column, or both.")
        return self


class Log(Source):
    columns: EventColumns
    events: dict[str, str] = {}  # the file's event type -> ours
    time_format: str | None = None
    timezone: str = "UTC"
    start: datetime | date | None = None
    end: datetime | date | None = None
    session_gap: Duration = timedelta(minutes=30)
    max_rejected_share: float = Field(0.05, ge=0, le=1)

    @field_validator("timezone")
    @classmethod
    def _is_a_time_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"'{name}' is not a time zone. Use a name such as 'Europe/Berlin'.") from None
        return name

    def moment(self, day: datetime | date) -> datetime:
        """A day's start, or a wall-clock time, in the study's time zone."""
        if not isinstance(day, datetime):
            day = datetime(day.year, day.month, day.day)
        return day if day.tzinfo else day.replace(tzinfo=ZoneInfo(self.timezone))


class ItemColumns(Section):
    item: str = "item_id"
    title: str | None = None
    text: str | None = None
    categories: str | None = None
    vector: str | None = None


class Items(Source):
    columns: ItemColumns = ItemColumns()


class FurtherTest(Source):
    kind: Literal["random", "dense"]
    columns: EventColumns | None = None  # default: the log's
