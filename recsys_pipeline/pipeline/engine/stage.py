"""A stage: how one asset is built, described without Dagster."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.store.manifest import Check, Scope, StoredFile
from recsys_pipeline.study.study import Study

F = TypeVar("F", bound=BaseModel)

Table: TypeAlias = pa.Table | pd.DataFrame | list[StoredFile]  # rows to store, or files that are stored already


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
    asset: Asset[F]
    build: Callable[[Context, str], Output[F]]  # given the partition's key
    group: str
    inputs: Sequence[Asset[Any]] = ()  # it may also read whatever lies upstream of these
    checks: Mapping[str, str] = field(default_factory=dict)  # each check's description
    only_warns: bool = False  # whether its checks never withdraw it
    # If so, it is first built when someone asks for it, and is kept up to date from then on.
    on_request: Callable[[Study], bool] = lambda study: False
    # Why a partition may not be built yet, if so. All that reads it for the same fold then waits too.
    withheld: Callable[[Context, str], str | None] = lambda context, key: None
    # Keeps a copy for people in step with the store. It is called after each update and each withdrawal.
    show: Callable[[Project], object] = lambda project: None
    # For a dry run: the bytes of each fit that these partitions need, given the folds that will be cut anew.
    fits: Callable[[Context, Sequence[str], Collection[str]], list[int]] | None = None

    @property
    def name(self) -> str:
        return self.asset.name

    @property
    def scope(self) -> Scope:
        return self.asset.scope

    @property
    def description(self) -> str:
        return inspect.getdoc(self.build) or ""

    def __repr__(self) -> str:
        return f"<stage {self.name}>"


AnyStage: TypeAlias = Stage[Any]


def stage(asset: Asset[F], group: str, **options: Any) -> Callable[[Callable[[Context, str], Output[F]]], Stage[F]]:
    """Make a stage of the function that builds an asset. The Dagster UI shows its docstring."""
    return lambda build: Stage(asset, build, group, **options)
