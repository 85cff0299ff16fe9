"""The sections that decide how a winner is searched for, chosen and checked."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from recsys_pipeline.study.evaluation import HitMetric
from recsys_pipeline.study.section import Names, Paths, Section, Seed, as_list, one_of

AnyMetric = Annotated[str, one_of("metric")]
AlignMethod = Literal["ranks", "predicted"]


class Online(Section):
    """The evidence against which objectives are checked: A/B results, or a test that stands in for them."""

    path: Paths = Field((), max_length=1)
    test: Literal["random", "dense"] | None = None
    method: AlignMethod = "ranks"
    metrics: Annotated[tuple[HitMetric, ...], BeforeValidator(as_list)] = ()  # to try beside the ten usual ones

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.path) == bool(self.test):
            raise ValueError('give either a `path` to online results, or test = "random" or "dense".')
        return self


class Search(Section):
    """How ranges in `[[models]]` are searched, and whether every variant goes through every fold."""

    method: Literal["tpe", "random"] = "tpe"
    trials: int = Field(30, ge=1, le=10_000)  # for each entry that has a range
    seed: Seed = 0
    drop_losers: bool = False  # after the first validation fold


class Verdict(Section):
    """How variants are compared."""

    baseline: str | None = None  # the variant in production; default: `popular`, where the sweep has it
    segments: Names = ()  # columns of [users] or [items]
    guardrails: dict[AnyMetric, Annotated[float, Field(gt=-1)]] = {}  # the worst relative change accepted
    arms: int = Field(3, ge=2, le=50)  # of the next A/B test, a named baseline included
    min_lift: float = Field(0.05, gt=0)  # the smallest relative gain worth having
    conversion_rate: float | None = Field(None, gt=0, lt=1)  # default: that of the online results
    converged_share: float = Field(0.5, ge=0, le=1)  # of the best precision on the full test
    pareto: tuple[AnyMetric, AnyMetric] = ("precision", "serendipity")
    sampling_seeds: int = Field(50, ge=1, le=10_000)
    seed: Seed = 0  # of the bootstrap and the permutations
