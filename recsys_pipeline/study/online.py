"""The section `[online]`: results that were counted elsewhere."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, field_validator, model_validator

from recsys_pipeline.study.evaluation import HitMetric
from recsys_pipeline.study.section import as_list
from recsys_pipeline.study.sources import Source, with_known_roles

COUNT_ROLES = ("users", "conversions", "converted")
AMOUNT_ROLES = ("revenue", "revenue_deviation", "mean", "value", "deviation")
RESULT_ROLES = ("variant", "experiment", "date", "user", *COUNT_ROLES, *AMOUNT_ROLES)
CHECKING_KEYS = {"test", "method", "metrics"}  # of alignment. All others are about the file.


class Online(Source):
    """A/B results, or a test that stands in for them when an objective is checked."""

    may_be_absent: ClassVar[bool] = True

    columns: dict[str, str] = {}  # by role, where a column has another name
    decimal: Literal[".", ","] | None = None  # default: what the file's numbers show
    running_totals: bool | None = None  # default: whether the rows look like them
    arms: dict[str, str] = {}  # the file's name for an arm -> the variant
    split: dict[str, PositiveFloat] = {}  # each arm's planned share
    outcome: Literal["conversion", "revenue", "mean", "value"] | None = None  # default: the first that the file holds
    final: bool = False  # whether the tests ended when planned, and are read once
    test: Literal["random", "dense"] | None = None
    method: Literal["ranks", "predicted"] = "ranks"
    metrics: Annotated[tuple[HitMetric, ...], BeforeValidator(as_list)] = ()  # to try beside the ten usual ones

    @field_validator("columns")
    @classmethod
    def _names_roles(cls, columns: dict[str, str]) -> dict[str, str]:
        return with_known_roles(columns, RESULT_ROLES)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.is_located == bool(self.test):
            raise ValueError('give either a `path` to online results, or test = "random" or "dense".')
        if self.test and (unused := sorted(self.model_dump(exclude_defaults=True).keys() - CHECKING_KEYS)):
            raise ValueError(f"`{unused[0]}` is about a file of results, and has no effect with `test`. Remove it.")
        if self.extra:
            raise ValueError("`extra` has no effect on results. Give a column its role in `columns`.")
        if len(self.split) == 1:
            raise ValueError("`split` needs the share of every arm, as in { production = 0.9, habit = 0.1 }.")
        return self

    @property
    def roles(self) -> dict[str, str | None]:
        return {role: self.columns.get(role) for role in RESULT_ROLES}

    @property
    def label(self) -> str:
        """For messages."""
        return self.path[0] if self.path else "[online]"
