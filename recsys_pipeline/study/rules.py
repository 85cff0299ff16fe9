"""The section with the business rules that every list obeys."""

from pydantic import NonNegativeInt, PositiveFloat

from recsys_pipeline.study.section import Section


class Rules(Section):
    """An entry of `[[models]]` may set any of these for itself. There, 0 lifts the study's rule."""

    max_per_category: NonNegativeInt = 0
    new_items: NonNegativeInt = 0  # how many of the last places are kept for them
    new_for_days: PositiveFloat = 14.0

    @property
    def shape_lists(self) -> bool:
        return bool(self.max_per_category or self.new_items)
