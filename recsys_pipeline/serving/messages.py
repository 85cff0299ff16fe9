"""What the API takes and gives."""

from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recsys_pipeline.study.evaluation import MAX_K

MAX_EVENTS, MAX_ITEMS, MAX_KEYS = 5000, 10_000, 20

Name = Annotated[str, Field(min_length=1, max_length=500)]
Names = Annotated[list[Name], Field(max_length=MAX_ITEMS, fail_fast=True)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Question(Message):
    """Each fault costs time and memory to describe, so a request is refused before it can have many."""

    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, data: Any) -> Any:
        if isinstance(data, dict) and len(data) > MAX_KEYS:
            raise ValueError(f"it has {len(data):,} keys. Give only {', '.join(cls.model_fields)}")
        return data


class Event(Question):
    item_id: Name | None = None
    event: Name | None = Field("view", description="As the study names it, after `log.events`.")
    value: float | None = None
    time: datetime | None = Field(None, description="Default: events follow each other in the order given.")


class Request(Question):
    user_id: Name | None = None
    session_id: Name | None = None
    events: list[Event] = Field([], max_length=MAX_EVENTS, fail_fast=True, description="The session so far.")
    k: int = Field(20, ge=1, le=MAX_K)
    exclude: Names = Field([], description="Items to keep out of the list.")
    only: Names | None = Field(None, description="The items to choose from. The study's rules still hold.")

    @model_validator(mode="after")
    def _says_who_asks(self) -> Self:
        if not (self.user_id or self.session_id or self.events):
            raise ValueError("give a user_id, a session's events, or both")
        if len({event.time is None for event in self.events}) > 1:
            raise ValueError("give a time for every event, or for none")
        return self


class Item(Message):
    item_id: str
    score: float
    fallback: bool = Field(description="It is here for its popularity, not by the model's choice.")
    variant: str | None = Field(None, description="Only when interleaved: the arm that added it, or null for nobody.")


class Response(Message):
    variant: str
    items: list[Item]
    fallback: bool = Field(description="The whole list is the popularity fallback.")
    unknown_user: bool
    unknown_items: list[str]
    in_experiment: bool | None = Field(None, description="Only in an experiment: whether the user takes part.")
