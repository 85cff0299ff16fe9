"""The sections that describe the user's files."""

from datetime import date, datetime, timedelta
from fnmatch import fnmatch
from pathlib import PurePath
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from recsys_pipeline.study.section import Duration, Names, Paths, Section


class Source(Section):
    """Where a table is, and how to read it."""

    path: Paths = Field(min_length=1)
    files: Names = ("*",)  # which files of a folder
    header: Names | None = None  # column names, for a file that has none
    delimiter: str | None = Field(None, min_length=1, max_length=4)
    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8"
    derive: dict[str, str] = {}  # further columns, as SQL over the file's columns, all of them text
    where: str | None = None  # SQL likewise
    drop_duplicates: bool = False  # rows of one file that are alike in every column
    extra: Names = ()  # further columns to keep, as text named `extra_<column>`
    by_file: dict[str, dict[str, Any]] = {}  # a pattern of file names -> the keys that differ for those files

    @model_validator(mode="after")
    def _has_valid_keys_by_file(self) -> Self:
        for pattern in self.by_file:
            self.for_file(pattern)
        return self

    def for_file(self, path: str) -> Self:
        for pattern, keys in self.by_file.items():
            if fnmatch(PurePath(path).name, pattern):
                return self.model_validate(self.model_dump(exclude={"by_file"}) | keys)
        return self

    @property
    def roles(self) -> dict[str, str | None]:
        """Each role's column."""
        return dict(getattr(self, "columns", None) or {})

    @property
    def named_columns(self) -> list[str]:
        return [*filter(None, self.roles.values()), *self.extra]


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
    preset: str | None = None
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


class UserColumns(Section):
    user: str = "user_id"


class Users(Source):
    """Features for rankers, named in `extra`."""

    columns: UserColumns = UserColumns()


class FurtherTest(Source):
    kind: Literal["random", "dense"]
    columns: EventColumns | None = None  # default: the log's
