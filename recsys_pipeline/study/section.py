"""What all sections of a study share: strict keys, paths, durations and readable errors."""

import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Annotated, Any, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from recsys_pipeline.errors import suggest
from recsys_pipeline.locations import resolve

Choices: TypeAlias = Mapping[str, Collection[str]]  # the names in each registry, such as "protocol"


class Section(BaseModel):
    """Frozen settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(key, cls.model_fields)}")
        return data


def explain(error: ValidationError) -> str:
    """The first problem, with the key that has it."""
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"] if isinstance(part, str))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        message = "this key is required. Add it."
    elif problem["type"] != "value_error":
        message += f", but it is {problem['input']!r}."
    return f"{key}: {message}" if key else message


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def one_of(registry: str) -> AfterValidator:
    """Check a name against the `choices` that `load_study` was given."""

    def check(name: str, info: ValidationInfo) -> str:
        known = (info.context or {}).get("choices", {}).get(registry)
        if known is not None and name not in known:
            raise ValueError(f"'{name}' is no {registry}. {suggest(name, known)}")
        return name

    return AfterValidator(check)


def _resolve_paths(value: Any, info: ValidationInfo) -> Any:
    folder = (info.context or {}).get("folder", ".")
    return [resolve(path, folder) if isinstance(path, str) else path for path in as_list(value)]


def _parse_duration(value: Any) -> Any:
    if isinstance(value, timedelta) or str(value).startswith("P"):  # ISO 8601, as stored settings have it
        return value
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", str(value).lower())
    for unit in ("seconds", "minutes", "hours", "days", "weeks"):
        if match and unit.startswith(match[2].removesuffix("s") or "s") and match[2] != "ms":
            return timedelta(**{unit: float(match[1])})
    raise ValueError(f'{value!r} is not a duration. Write a number and a unit, such as "30 minutes" or "24 hours".')


Paths = Annotated[tuple[str, ...], BeforeValidator(_resolve_paths)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Duration = Annotated[timedelta, BeforeValidator(_parse_duration), Field(gt=timedelta(0))]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
