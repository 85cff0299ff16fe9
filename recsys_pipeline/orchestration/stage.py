"""A stage: one asset of the graph, described without Dagster."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from recsys_pipeline.project.project import Project
from recsys_pipeline.store.manifest import Manifest, Scope
from recsys_pipeline.study.study import Study

Build: TypeAlias = Callable[[Project, str], Manifest]  # given the partition's key


@dataclass(frozen=True)
class Stage:
    name: str
    description: str
    build: Build
    scope: Scope
    group: str
    deps: Sequence[str] = ()  # those that do not apply to the study are ignored
    checks: Mapping[str, str] = field(default_factory=dict)  # each check's description
    applies: Callable[[Study], bool] = lambda study: True
    # If so, it is first built when someone asks for it, and is kept up to date from then on.
    on_request: Callable[[Study], bool] = lambda study: False
    # Why a partition may not be built yet, if so. All that reads it for the same fold then waits too.
    withheld: Callable[[Project, str], str | None] = lambda project, key: None
    # Whatever decides the result, other than the code and the content of `deps`.
    settings: Callable[[Project, str], object] = lambda project, key: None
    # Those of `deps` whose content does not count, because `settings` names the part that is read.
    reads_part_of: Sequence[str] = ()
    # Which weekly partitions are read, where `deps` has a weekly asset. Default: a week's own, or else all.
    weeks: Callable[[Project, str], Sequence[str]] | None = None


def stage(scope: Scope, group: str, **options: Any) -> Callable[[Build], Stage]:
    """Make a stage of its build function, whose name and docstring the Dagster UI shows."""
    return lambda build: Stage(build.__name__, inspect.getdoc(build) or "", build, scope, group, **options)
