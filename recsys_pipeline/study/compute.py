"""The section that says where trials run. It never changes a result."""

from pydantic import PositiveFloat, PositiveInt

from recsys_pipeline.study.section import Section


class Compute(Section):
    workers: PositiveInt | None = None  # default: one for each core
    memory_gb: PositiveFloat | None = None  # for all trials at once; default: 80% of what is free
