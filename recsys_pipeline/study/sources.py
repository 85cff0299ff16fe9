"""The sections that describe the user's files."""

from collections.abc import Collection
from datetime import date, datetime, timedelta
from fnmatch import fnmatch
from pathlib import PurePath
from typing import Any, ClassVar, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from recsys_pipeline.errors import suggest
from recsys_pipeline.locations import is_url
from recsys_pipeline.study.section import Duration, Names, Paths, Section, as_list

MARK = r"^[[:punct:]]?$"
FORMATS = ("csv", "tsv", "parquet", "jsonl", "json", "xlsx")
FILE_KEYS = ("format", "sheet", "encoding", "header", "delimiter", "quote", "escape", "multiline")
ID_ROLES = ("user", "session", "item")
OUTSIDE_ROLES = ("user", "item", "rank", "score", "variant", "fold", "value", "categories")


def with_known_roles(columns: dict[str, str], roles: Collection[str]) -> dict[str, str]:
    if unknown := sorted(set(columns) - set(roles)):
        raise ValueError(f"'{unknown[0]}' is no role. {suggest(unknown[0], roles)}")
    return columns


class Source(Section):
    """Where a table is, and how to read it."""

    may_be_absent: ClassVar[bool] = False

    path: Paths = ()
    query: str | None = Field(None, min_length=1)  # SQL for the DuckDB file at `path`, or the database at `url_env`
    url_env: str | None = None  # the environment variable that holds a database's address
    files: Names = ("*",)  # which files of a folder
    header: Names | None = None  # column names, for a file that has none
    delimiter: str | None = Field(None, min_length=1, max_length=4)
    format: str | None = None  # default: what the file's name says
    sheet: str | None = None  # of a workbook; default: its only one
    encoding: str = "utf-8"
    quote: str | None = Field(None, pattern=MARK)  # default: ", unless a TSV file shows that it is not quoted
    escape: str = Field("", pattern=MARK)  # what stands before a quote inside a cell; default: a second quote
    multiline: bool | None = None  # whether quoted cells may hold line breaks; default: unless they seem to hold rows
    unnest: Names = ()  # columns of lists, whose elements each become a row
    separator: str | None = Field(None, min_length=1)  # parts the elements of a list that has no brackets
    missing: tuple[str, ...] | dict[str, tuple[str, ...]] = ()  # ids that mean "unknown", or values by role
    derive: dict[str, str] = {}  # further columns, as SQL over the file's columns, all of them text
    where: str | None = None  # SQL likewise
    drop_duplicates: bool = False  # rows of one file that are alike in every column
    extra: Names = ()  # further columns to keep, as text named `extra_<column>`
    by_file: dict[str, dict[str, Any]] = {}  # a pattern of file names -> the keys that differ for those files

    @field_validator("format")
    @classmethod
    def _is_a_format(cls, name: str | None) -> str | None:
        if name is not None and name.removesuffix(".gz").removesuffix(".zst") not in FORMATS:
            raise ValueError(f"'{name}' is no format. {suggest(name, FORMATS)} Add .gz or .zst if it is compressed.")
        return name

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"'{name}' is no encoding. Use one of Python's, such as cp1252 or utf-16.") from None
        return name

    @field_validator("missing", mode="before")
    @classmethod
    def _holds_text(cls, missing: Any) -> Any:
        """Ids are text, so a 0 that is written as a number means "0"."""
        if isinstance(missing, dict):
            return {role: tuple(map(str, as_list(values))) for role, values in missing.items()}
        return tuple(map(str, as_list(missing)))

    @model_validator(mode="after")
    def _says_where_the_rows_are(self) -> Self:
        if self.url_env and not self.url_env.isidentifier():
            raise ValueError("`url_env` takes the name of an environment variable, which holds the address.")
        if self.url_env and (self.path or not self.query):
            raise ValueError("`url_env` needs a `query`, and takes the place of `path`.")
        if not (self.is_located or self.may_be_absent) or (self.query and not self.is_located):
            raise ValueError("`path` is required, or else `url_env` and `query`. Add it.")
        if self.query and (len(self.path) > 1 or any(map(is_url, self.path))):
            raise ValueError("with a `query`, `path` is one local DuckDB file. For a server, use `url_env`.")
        if self.query and (
            unused := [key for key in FILE_KEYS if getattr(self, key) != Source.model_fields[key].default]
        ):
            raise ValueError(f"`{unused[0]}` says how to read a file, and has no effect with a `query`. Remove it.")
        return self

    @model_validator(mode="after")
    def _has_keys_that_apply(self) -> Self:
        if self.delimiter and (set(self.delimiter) & {"\r", "\n", self.quote, self.escape}):
            raise ValueError("the `delimiter` cannot be a line break, the `quote` or the `escape`.")
        if self.separator and not self.unnest:
            raise ValueError("`separator` parts the cells of the columns in `unnest`. Name them there.")
        for role in self.missing if isinstance(self.missing, dict) and self.roles else ():
            if role not in self.roles:
                raise ValueError(f"`missing` names '{role}', which is no role. {suggest(role, self.roles)}")
        return self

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
    def is_located(self) -> bool:
        return bool(self.path or self.url_env)

    @property
    def is_duckdb(self) -> bool:
        return bool(self.query and not self.url_env)

    def placeholders(self, role: str) -> tuple[str, ...]:
        """The values that stand for "unknown" in a role's column."""
        if isinstance(self.missing, dict):
            return self.missing.get(role, ())
        return self.missing if role in ID_ROLES else ()

    @property
    def roles(self) -> dict[str, str | None]:
        """Each role's column."""
        return dict(getattr(self, "columns", None) or {})

    @property
    def named_columns(self) -> list[str]:
        return [*filter(None, self.roles.values()), *self.extra]


class OutsideQuery(Source):
    """No more of a source than decides which rows are fetched."""

    time: str | None = None

    @property
    def roles(self) -> dict[str, str | None]:
        return {"time": self.time}


class OutsideTable(Source):
    """Lists or a test for `evaluate`. A role without a stated column goes by its usual names."""

    columns: dict[str, str] = {}
    query: None = None

    @field_validator("columns")
    @classmethod
    def _names_roles(cls, columns: dict[str, str]) -> dict[str, str]:
        return with_known_roles(columns, OUTSIDE_ROLES)

    @property
    def roles(self) -> dict[str, str | None]:
        return {role: self.columns.get(role) for role in OUTSIDE_ROLES}


class EventColumns(Section):
    user: str | None = None
    session: str | None = None
    item: str
    time: str | None = None
    event: str | None = None
    value: str | None = None
    exposure: str | None = None
    revenue: str | None = None  # what the event earned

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
    price: str | None = None
    available_from: str | None = None
    available_until: str | None = None


class Items(Source):
    columns: ItemColumns = ItemColumns()
    eligible: str | None = None  # SQL over the file's columns. Other items train, but are in no list and no target.

    @property
    def has_availability(self) -> bool:
        return bool(self.columns.available_from or self.columns.available_until)


class UserColumns(Section):
    user: str = "user_id"


class Users(Source):
    """Features for rankers, named in `extra`."""

    columns: UserColumns = UserColumns()


class FurtherTest(Source):
    kind: Literal["random", "dense"]
    columns: EventColumns | None = None  # default: the log's
