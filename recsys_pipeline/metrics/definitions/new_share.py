"""How much room the lists give to new items."""

from typing import TYPE_CHECKING

from recsys_pipeline.metrics.measured import Measured
from recsys_pipeline.metrics.metric import ListMetric

if TYPE_CHECKING:
    from recsys_pipeline.metrics.beyond import TopLists


def _new_share(top: "TopLists", k: int) -> Measured | None:
    new, lengths = top.catalogue.new, top.lengths(k)
    if new is None or not lengths.any():
        return None
    return Measured(top.times_listed(k)[new].sum() / lengths.sum(), int((lengths > 0).sum()))


NEW_SHARE = ListMetric(
    "new_share",
    "The share of listed places that hold an item from the last days, as `rules.new_for_days` counts them.",
    "places with a new item / filled places",
    _new_share,
)
