"""The sections that decide how a winner is searched for, chosen and checked."""

from typing import Annotated, Literal

from pydantic import Field

from recsys_pipeline.study.section import Names, Section, Seed, one_of

AnyMetric = Annotated[str, one_of("metric")]


class Search(Section):
    """How ranges in `[[models]]` are searched, and whether every variant goes through every fold."""

    method: Literal["tpe", "random"] = "tpe"
    trials: int = Field(30, ge=1, le=10_000)  # for each entry that has a range
    seed: Seed = 0
    drop_losers: bool = False  # after the first validation fold


class Verdict(Section):
    """How variants are compared."""

    baseline: str | None = None  # the variant in production; default: the best of the study's simple rules
    segments: Names = ()  # columns of [users] or [items]
    guardrails: dict[AnyMetric, Annotated[float, Field(gt=-1)]] = {}  # the worst relative change accepted
    arms: int | None = Field(None, ge=2, le=50)  # of the next test at most, with its control. Default: 3 or 4
    visitors_per_week: float | None = Field(None, ge=1)  # that a test can have. Default: the log's weekly users
    weeks: int = Field(2, ge=1, le=104)  # that it can run
    min_lift: float = Field(0.05, gt=0)  # the smallest relative gain worth having
    conversion_rate: float | None = Field(None, gt=0, lt=1)  # default: that of online results, or the log's
    converged_share: float = Field(0.5, ge=0, le=1)  # of the best precision on the full test
    pareto: tuple[AnyMetric, AnyMetric] = ("precision", "serendipity")
    sampling_seeds: int = Field(50, ge=1, le=10_000)
    unchanged: Names = ()  # versions of variants that list what the tested ones did, as the verdict names them
    seed: Seed = 0  # of the bootstrap and the permutations
