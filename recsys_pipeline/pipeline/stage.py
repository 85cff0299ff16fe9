"""A stage: one asset of the graph, described without Dagster."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar, get_args, get_type_hints

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.store.manifest import Check, Scope, StoredFile
from recsys_pipeline.study.study import Study

F = TypeVar("F", bound=BaseModel)

Table: TypeAlias = pa.Table | pd.DataFrame | list[StoredFile]  # rows to store, or files that are stored already


class NoFacts(BaseModel):
    """For a stage whose tables say it all."""


@dataclass
class Output(Generic[F]):
    """What a stage makes. Tables named `_...` are internal, and any other is one that users can query."""

    tables: dict[str, Table] = field(default_factory=dict)
    facts: F | None = None  # small results for later stages
    blobs: dict[str, StoredFile] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)  # for the Dagster UI alone; text is Markdown
    complete: bool = True  # if not, the next run tries again


@dataclass(frozen=True, eq=False)
class Stage(Generic[F]):
    name: str
    description: str
    build: Callable[[Context, str], Output[F]]  # given the partition's key
    facts: type[F]
    scope: Scope
    group: str
    checks: Mapping[str, str] = field(default_factory=dict)  # each check's description
    only_warns: bool = False  # whether its checks never withdraw it
    applies: Callable[[Study], bool] = lambda study: True
    # If so, it is first built when someone asks for it, and is kept up to date from then on.
    on_request: Callable[[Study], bool] = lambda study: False
    # Why a partition may not be built yet, if so. All that reads it for the same fold then waits too.
    withheld: Callable[[Context, str], str | None] = lambda context, key: None

    def __repr__(self) -> str:
        return f"<stage {self.name}>"


def stage(scope: Scope, group: str, **options: Any) -> Callable[[Callable[[Context, str], Output[F]]], Stage[F]]:
    """Make a stage of a function. The Dagster UI shows its name and docstring, and its return type names its facts."""

    def decorate(build: Callable[[Context, str], Output[F]]) -> Stage[F]:
        (facts,) = get_args(get_type_hints(build)["return"])
        return Stage(build.__name__, inspect.getdoc(build) or "", build, facts, scope, group, **options)

    return decorate
