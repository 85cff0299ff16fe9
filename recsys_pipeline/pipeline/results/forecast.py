"""The forecast of each variant's online result."""

import safetensors.numpy
from pydantic import BaseModel

from recsys_pipeline.arrays import Floats
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.verdict.forecast import Forecast


class ForecastFacts(BaseModel):
    variants: list[str] = []  # in the order of the arrays. None for a study of rankers.
    without_case: list[str] = []  # random lists, and variants that are clearly behind the baseline and lead in no view
    sources: list[str] = []  # of the evidence, in words


forecast = Asset("forecast", "study", ForecastFacts)


def load_forecast(context: Context) -> tuple[Forecast, Floats] | None:
    """With the overlaps of the variants' lists."""
    stored = context.read(forecast)
    if not stored.facts.variants:
        return None
    arrays = safetensors.numpy.load_file(context.path(stored.blobs["arrays"]))
    shared = arrays.pop("overlaps")
    return Forecast(stored.facts.variants, **arrays), shared
