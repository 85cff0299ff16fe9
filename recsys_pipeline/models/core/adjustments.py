"""Parameters that every recommender has without declaring them. A family's own of the same name takes their place."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, PositiveFloat

from recsys_pipeline.errors import UserError
from recsys_pipeline.models.core.base import Model, Recommender
from recsys_pipeline.models.core.by_session import BySession
from recsys_pipeline.models.core.recency import Recency
from recsys_pipeline.study.rules import Rules

PENALTY = "popularity_penalty"


class Adjustments(Rules):
    train_weeks: PositiveFloat | None = None
    half_life_days: PositiveFloat | None = None
    by_session: bool = False
    popularity_penalty: float = Field(0.0, ge=-4, le=4)  # a negative one favours popular items


def split_params(family: type[Model[Any]], params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The family's own parameters, and the adjustments."""
    names = adjustments_of(family)
    adjustments = {key: value for key, value in params.items() if key in names}
    return {key: value for key, value in params.items() if key not in names}, adjustments


def adjustments_of(family: type[Model[Any]]) -> set[str]:
    return set(Adjustments.model_fields) - set(family.Config.model_fields) if issubclass(family, Recommender) else set()


def adjusted(model: Recommender[Any], family: str, adjustments: Adjustments) -> Recommender[Any]:
    """The model, shown the events in the way that the adjustments ask for."""
    weeks, half_life = adjustments.train_weeks, adjustments.half_life_days
    stated = [key for key in ("train_weeks", "half_life_days", "by_session") if getattr(adjustments, key)]
    if stated and family in ("blend", "lists", "random"):
        cure = "Set it on the blended variants." if family == "blend" else "Remove it."
        raise UserError(f"{family} learns nothing from events, so {stated[0]} would have no effect. {cure}")
    if half_life and not model.uses_weights:
        raise UserError(f"half_life_days would have no effect, as this {family} ignores weights. Use train_weeks.")
    recent = Recency(model, weeks, half_life) if weeks or half_life else model
    return BySession(recent) if adjustments.by_session else recent
