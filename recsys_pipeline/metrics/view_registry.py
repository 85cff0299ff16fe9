"""Every view that weighs targets. A new one is a function of a `Test`, and a line here."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from recsys_pipeline.metrics import target_views
from recsys_pipeline.metrics.target_views import Test
from recsys_pipeline.metrics.views import View


class ViewKind(NamedTuple):
    sentence: str  # for the glossary
    make: Callable[[Test], Iterable[View]]  # one for each level, or none where the test lacks what it needs


VIEWS: dict[str, ViewKind] = {
    "full": ViewKind("Every target counts.", target_views.full),
    "iqr": ViewKind("Popular items' targets count only up to a cap, averaged over all draws.", target_views.iqr),
    "iqr_sampled": ViewKind("One seeded draw of the targets that the cap keeps.", target_views.iqr_sampled),
    "min_value": ViewKind("Targets whose value reaches a threshold.", target_views.min_value),
    "popularity_group": ViewKind("Targets in one of five equal groups of items.", target_views.popularity_group),
    "new_items": ViewKind("Targets on items with no training events.", target_views.new_items),
    "horizon": ViewKind("Targets within some hours of their query.", target_views.horizon),
}


def all_views(test: Test) -> Iterator[View]:
    return (view for kind in VIEWS.values() for view in kind.make(test))
