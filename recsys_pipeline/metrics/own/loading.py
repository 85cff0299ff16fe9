"""From what a user names or passes to a metric whose name and attributes have been checked."""

import inspect
from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.own.contract import GainMetric
from recsys_pipeline.user_code import load


class Description(BaseModel):
    """All that the verdict and the report need to know of a user's metric."""

    name: str
    sentence: str
    counts: Literal["hits", "listed"]
    lower_is_better: bool


class OwnMetric(NamedTuple):
    description: Description
    make: Callable[[], GainMetric]  # a constructor may fail, which is then that metric's failure alone


def own_metric(name: str, given: object) -> OwnMetric:
    """`given` is a class, an instance, or `module:name` of either."""
    found = load(given) if isinstance(given, str) else given
    cls = found if isinstance(found, type) else type(found)
    label = given if isinstance(given, str) else cls.__name__
    if not (issubclass(cls, GainMetric) and isinstance(found, type | GainMetric)) or inspect.isabstract(cls):
        raise UserError(f"{label} must be a subclass of recsys_pipeline.GainMetric with `gain`, or an instance of one.")
    counts, is_cost = getattr(found, "counts", None), getattr(found, "lower_is_better", None)
    if counts not in ("hits", "listed"):
        raise UserError(f'{label}: counts must be "hits" or "listed", but it is {counts!r}.')
    if not isinstance(is_cost, bool):
        raise UserError(f"{label}: lower_is_better must be True or False, but it is {is_cost!r}.")
    if isinstance(stated := vars(cls).get("name"), str) and stated != name:
        raise UserError(f"{label}: `name` has no effect, as this metric is {name}. Remove it, or rename the class.")
    first_paragraph = " ".join(inspect.cleandoc(cls.__doc__ or "").split("\n\n")[0].split())
    description = Description(
        name=name, sentence=first_paragraph or "A metric of your own.", counts=counts, lower_is_better=is_cost
    )
    return OwnMetric(description, (lambda: found) if isinstance(found, GainMetric) else cls)
