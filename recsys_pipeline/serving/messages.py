"""What the API takes and gives."""

from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from recsys_pipeline.study.evaluation import MAX_K

MAX_EVENTS = 5000

Name = Annotated[str, Field(min_length=1, max_length=500)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Event(Message):
    item_id: Name | None = None
    event: Name | None = Field("view", description="As the study names it, after `log.events`.")
    value: float | None = None
    time: datetime | None = Field(None, description="Default: events follow each other in the order given.")


class Request(Message):
    user_id: Name | None = None
    session_id: Name | None = None
    events: list[Event] = Field([], max_length=MAX_EVENTS, description="The session so far.")
    k: int = Field(20, ge=1, le=MAX_K)
    exclude: list[Name] = Field([], description="Items to keep out of the list.")
    only: list[Name] | None = Field(None, description="The items to choose from. The study's rules still hold.")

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


class Response(Message):
    variant: str
    items: list[Item]
    fallback: bool = Field(description="The whole list is the popularity fallback.")
    unknown_user: bool
    unknown_items: list[str]
