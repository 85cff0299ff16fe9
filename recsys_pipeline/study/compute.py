"""The sections that say where and when work runs. They never change a result."""

from datetime import date, timedelta

from pydantic import PositiveFloat, PositiveInt

from recsys_pipeline.study.section import Duration, Section


class Compute(Section):
    workers: PositiveInt | None = None  # default: one for each core, or each Dask worker
    memory_gb: PositiveFloat | None = None  # for all trials at once; default: 80% of what is free
    time_limit: Duration | None = None  # for one variant on one fold
    dask: str | None = None  # a scheduler's address, such as tcp://127.0.0.1:8786


class Automation(Section):
    watch: bool = True  # whether the sensors start switched on
    settle: Duration = timedelta(minutes=1)  # how long files must stay unchanged before they are read
    backfill_from: date | None = None  # the Dagster UI offers folds from this day on, beside the study's own
