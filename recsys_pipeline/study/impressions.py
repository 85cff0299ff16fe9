"""The section on what was shown: a log of impressions that judges lists, and what rankers predict from."""

from typing import Self

from pydantic import Field, model_validator

from recsys_pipeline.study.section import Names, Section
from recsys_pipeline.study.sources import Source


class ImpressionColumns(Section):
    user: str | None = None
    session: str | None = None
    item: str
    time: str
    value: str | None = None  # 1 for a click. Without it, a click is a positive in the log soon after.
    position: str | None = None
    propensity: str | None = None  # the chance that the old system showed this item there

    @model_validator(mode="after")
    def _has_an_owner(self) -> Self:
        if not (self.user or self.session):
            raise ValueError("name a `user` column, a `session` column, or both.")
        return self


class Impressions(Source):
    """For rankers, every `extra` column of the log, the items and the users is a feature, unless it is a label."""

    may_be_absent = True

    columns: ImpressionColumns | None = None
    time_format: str | None = None  # default: the log's
    from_log: bool = False  # the log's own rows are the impressions, and its positives the clicks
    min_propensity: float = Field(1e-5, gt=0, le=1)  # a smaller one counts as this
    labels: Names = ()  # further 0/1 outcomes among log.extra, which `mmoe` learns too
    numeric: Names = ()  # features that are quantities, and so are cut into bins
    mix_random: bool = False  # run the experiment that adds random rows to training

    @property
    def are_given(self) -> bool:
        return self.is_located or self.from_log

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.is_located and self.from_log:
            raise ValueError("give a `path` or from_log = true, not both.")
        if self.is_located != bool(self.columns):
            raise ValueError(
                'give `path` and `columns` together, as in columns = { user = "u", item = "i", time = "t" }.'
            )
        return self
