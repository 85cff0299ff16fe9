"""The sections that decide what a fold holds."""

from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, field_validator

from recsys_pipeline.study.section import Duration, Names, Section, Seed, one_of

FOR_ORDERS = 'For a log of orders, set split.protocol to "item-page" (bought together) or "window" (the next order).'


class Relevance(Section):
    """Which events are positives, and how much each weighs in training."""

    events: Names | None = Field(None, min_length=1)
    targets: Names | None = Field(None, min_length=1)  # the event types that judge a list; default: `events`
    min_value: float | None = None
    weights: dict[str, PositiveFloat] = {}
    weight_by: Literal["value", "log_value"] | None = None  # a further factor: the value, or ln(1 + value)


class Split(Section):
    protocol: Annotated[str, one_of("protocol")] = "window"
    folds: int = Field(3, ge=1, le=520)
    holdout: bool = True
    window_weeks: int = Field(1, ge=1, le=520)
    last_window: date | None = None
    repeats: bool | None = None
    cold_users: Literal["keep", "drop"] = "keep"
    horizon: Duration = timedelta(hours=24)
    session_share: float = Field(1.0, gt=0, le=1)
    test_share: float = Field(0.2, ge=0, lt=1)
    seed: Seed = 0
    min_known_queries: int = Field(20, ge=1)
    train_on_random: bool = False
    sealed: bool = False

    @field_validator("last_window")
    @classmethod
    def _is_a_monday(cls, day: date | None) -> date | None:
        if day and day.weekday():
            raise ValueError(f"windows start on a Monday. Use {day - timedelta(days=day.weekday())}.")
        return day

    @property
    def allows_repeats(self) -> bool:
        return self.protocol == "next-purchase" if self.repeats is None else self.repeats

    @property
    def has_windows(self) -> bool:
        return self.protocol in ("window", "next-purchase", "item-page")

    @property
    def is_item_page(self) -> bool:
        return self.protocol == "item-page"

    @property
    def asks_by_session(self) -> bool:
        return self.protocol in ("next-purchase", "item-page")
