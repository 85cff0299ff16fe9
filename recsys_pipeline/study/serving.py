"""The section for the HTTP API and its replay."""

from pydantic import Field, PositiveFloat, PositiveInt

from recsys_pipeline.study.section import Section


class Serving(Section):
    variant: str | None = None  # default: the leader
    clients: int = Field(1, ge=1, le=64)
    max_queries: PositiveInt = 100_000  # replayed at most
    max_p99_ms: PositiveFloat = 50.0
    max_failure_share: float = Field(0.0, ge=0, le=1)
    max_empty_share: float = Field(0.0, ge=0, le=1)
