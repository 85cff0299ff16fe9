"""The contract of a user's own metric."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Literal

from numpy.typing import ArrayLike

from recsys_pipeline.arrays import Ints

if TYPE_CHECKING:
    import pandas as pd


class GainMetric(ABC):
    """A metric of your own, which gives each hit or each listed item a gain.

    It is named after its class, so `NetMargin` is `net_margin`. The first paragraph of its docstring goes to the
    report's glossary.

    Attributes:
        counts: with "hits", a query's value is the sum of the gains of its hits in the top k, in every view. With
            "listed", it is the mean gain of all items in the top k, whatever the user went on to do.
        lower_is_better: whether the gain is a cost. A guardrail's limit of 0 or more is then a ceiling.
    """

    counts: Literal["hits", "listed"] = "hits"
    lower_is_better: bool = False

    @abstractmethod
    def gain(self, items: "pd.DataFrame") -> ArrayLike:
        """One finite number for each row.

        `items` has item_id, popularity (in training users) and the columns of the item table. For "listed" it has a
        row for each item. For "hits" it has one for each target, with its `value` and `revenue` if the test has them.
        """

    def discount(self, rank: Ints) -> ArrayLike:
        """How much each of these places counts, where the first is 1. By default all count alike."""
        return [1.0] * len(rank)
