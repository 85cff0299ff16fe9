"""The value of a metric that describes lists."""

from typing import NamedTuple


class Measured(NamedTuple):
    value: float
    queries: int  # behind the value
