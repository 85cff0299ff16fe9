"""When two column names are the same."""

import re
from collections.abc import Iterable, Sequence

TYPE_SUFFIX = re.compile(r":\s*(token|float|int|integer|long|double|str|string|bool|timestamp|datetime)(_seq|\d+)?\s*$")


def plain_name(name: str) -> str:
    """Case, spaces, hyphens, underscores and a type do not count: `User ID` and `user_id:token` are `user_id`."""
    return "".join(TYPE_SUFFIX.sub("", name.casefold()).replace("_", " ").replace("-", " ").split())


def same_name(first: str, second: str) -> bool:
    return plain_name(first) == plain_name(second)


def is_field_of(name: str, column: str) -> bool:
    """Whether a name such as `properties.time` points into this column's objects."""
    return plain_name(name).startswith(plain_name(column) + ".")


def first_named(columns: Iterable[str], names: Sequence[str]) -> str | None:
    """The column that has the first of these names."""
    by_name = {plain_name(column): column for column in reversed(list(columns))}
    return next((by_name[plain] for name in names if (plain := plain_name(name)) in by_name), None)
