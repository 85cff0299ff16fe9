"""The handle by which a result is built and read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel

from recsys_pipeline.store.manifest import Scope
from recsys_pipeline.study.study import Study

F = TypeVar("F", bound=BaseModel, covariant=True)


class NoFacts(BaseModel):
    """For a result whose tables say it all."""


@dataclass(frozen=True, eq=False)
class Asset(Generic[F]):
    name: str  # in the store and in Dagster
    scope: Scope
    facts: type[F]  # the small results that it passes on beside its tables
    applies: Callable[[Study], bool] = lambda study: True  # a study has only those that apply to it

    def __repr__(self) -> str:
        return f"<asset {self.name}>"
