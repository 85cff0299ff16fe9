"""The entries of `[[experiments]]`: tests whose results are read from the study's own log."""

from datetime import UTC, date, datetime
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_serializer, field_validator, model_validator

from recsys_pipeline.study.section import Section
from recsys_pipeline.study.sources import Source

MOST_INTERLEAVED = 8
ROUNDING = 1e-9


class ExposureColumns(Section):
    user: str
    time: str
    variant: str | None = None  # without it, the hash tells the arm
    item: str | None = None  # with it, the rows are impressions too
    position: str | None = None


class Exposures(Source):
    """Who was shown the experiment, and when. The files may be missing until it begins."""

    columns: ExposureColumns
    time_format: str | None = None  # default: the log's
    arms: dict[str, str] = {}  # the file's name for an arm -> its name in the experiment


class LiveExperiment(Section):
    name: str = Field(min_length=1)  # also the seed of the assignment
    arms: dict[str, PositiveFloat] = Field(min_length=2)  # variants and their shares of all users
    start: datetime | date
    end: datetime | date | None = None  # the day after the last
    design: Literal["split", "interleaved"] = "split"
    outcome: Literal["conversion", "events", "revenue"] = "conversion"
    horizon_days: int | None = Field(None, ge=1, le=3650)
    exposures: Exposures | None = None

    @field_validator("arms", mode="before")
    @classmethod
    def _shares_a_list_evenly(cls, arms: Any) -> Any:
        return {arm: 1 / len(arms) for arm in arms} if isinstance(arms, list) else arms

    @field_serializer("arms")
    def _keeps_their_order(self, arms: dict[str, float]) -> list[tuple[str, float]]:
        """It decides the assignment, and a hash of settings sorts the keys of a table."""
        return list(arms.items())

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        total, shares = sum(self.arms.values()), self.arms.values()
        mistakes = {
            f"its shares add up to {total:g}. Write shares of all users, 1 at most, as in {{ a = 0.9, b = 0.1 }}.": (
                total > 1 + ROUNDING
            ),
            f"it ends on {self.end}, which is not after its start, {self.start}. `end` is the day after the last.": (
                self.end and _in_order(self.end) <= _in_order(self.start)
            ),
            f"interleaving takes at most {MOST_INTERLEAVED} arms. Remove some.": (
                self.is_interleaved and len(shares) > MOST_INTERLEAVED
            ),
            "interleaving shows every arm to each user, so uneven shares have no effect. Make them even.": (
                self.is_interleaved and max(shares) - min(shares) > 0.01 + ROUNDING
            ),
            "the `variant` of an interleaved exposure is the arm that added its `item`. Name that column too.": (
                self.is_interleaved and self.exposures and self.exposures.columns.variant and not self.shows_items
            ),
        }
        for message, made in mistakes.items():
            if made:
                raise ValueError(f"'{self.name}': {message}")
        return self

    @property
    def is_interleaved(self) -> bool:
        return self.design == "interleaved"

    @property
    def shows_items(self) -> bool:
        return bool(self.exposures and self.exposures.columns.item)

    @property
    def logs_its_arms(self) -> bool:
        """If so, it may have been assigned anywhere, and the hash is not needed to read it."""
        return bool(self.exposures and self.exposures.columns.variant)


def _in_order(day: datetime | date) -> datetime:
    moment = day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
