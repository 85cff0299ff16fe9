"""Parameters that every recommender has without declaring them. A family's own of the same name takes their place."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.base import Model, Recommender
from recsys_pipeline.models.recency import Recency
from recsys_pipeline.study.section import Section

PENALTY = "popularity_penalty"


class Adjustments(Section):
    train_weeks: PositiveFloat | None = None
    half_life_days: PositiveFloat | None = None
    popularity_penalty: float = Field(0.0, ge=-4, le=4)  # a negative one favours popular items


def split_params(family: type[Model[Any]], params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The family's own parameters, and the adjustments."""
    names = adjustments_of(family)
    adjustments = {key: value for key, value in params.items() if key in names}
    return {key: value for key, value in params.items() if key not in names}, adjustments


def adjustments_of(family: type[Model[Any]]) -> set[str]:
    return set(Adjustments.model_fields) - set(family.Config.model_fields) if issubclass(family, Recommender) else set()


def with_recency(model: Recommender[Any], family: str, adjustments: Adjustments) -> Recommender[Any]:
    weeks, half_life = adjustments.train_weeks, adjustments.half_life_days
    if not (weeks or half_life):
        return model
    if family in ("blend", "lists", "random"):
        cure = "Set it on the blended variants." if family == "blend" else "Remove it."
        key = "train_weeks" if weeks else "half_life_days"
        raise UserError(f"{family} learns nothing from events, so {key} would have no effect. {cure}")
    if half_life and not model.uses_weights:
        raise UserError(f"half_life_days would have no effect, as this {family} ignores weights. Use train_weeks.")
    return Recency(model, weeks, half_life)
