"""The built-in views of one test's targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.arrays import positions
from recsys_pipeline.metrics.exposure import group_views, popularity_groups
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.metrics.views import Debiaser, View, full_view, min_value_view
from recsys_pipeline.splits.fold import Fold, pool_of
from recsys_pipeline.splits.training import microseconds
from recsys_pipeline.study.evaluation import Evaluation


@dataclass(frozen=True)
class Test:
    """All that a view may look at."""

    debiaser: Debiaser
    evaluation: Evaluation
    fold: Fold | None = None  # `evaluate` has none
    name: str = "logged"

    @property
    def targets(self) -> Targets:
        return self.debiaser.targets


def full(test: Test) -> Iterator[View]:
    yield full_view(test.targets)


def iqr(test: Test) -> Iterator[View]:
    return map(test.debiaser.exact, test.evaluation.all_iqr_coefs)


def iqr_sampled(test: Test) -> Iterator[View]:
    return test.debiaser.sampled(test.evaluation.all_iqr_coefs, test.evaluation.sample_seed)


def min_value(test: Test) -> Iterator[View]:
    return (min_value_view(test.targets, threshold) for threshold in sorted(set(test.evaluation.min_values)))


def popularity_group(test: Test) -> Iterator[View]:
    if test.fold:
        yield from group_views(test.targets, popularity_groups(test.fold.train.exposure))


def new_items(test: Test) -> Iterator[View]:
    if test.fold:
        train = test.fold.train
        events = np.append(train.exposure, 0)[np.minimum(test.targets.item, train.n_items)]
        yield View("new_items", (events == 0).astype(float))


def horizon(test: Test) -> Iterator[View]:
    if not (test.fold and test.evaluation.horizons):
        return
    rows, queries = test.fold.targets[test.name], test.fold.queries[pool_of(test.name)]
    delay = microseconds(rows["time"]) - queries.time[positions(rows["query_id"], queries.ids)]
    rows = rows.drop_columns("value").append_column("value", pc.cast(delay, pa.float64(), safe=False))
    delays = Targets.from_table(rows, queries.ids, test.fold.train.item_ids).value
    for limit in sorted(set(test.evaluation.horizons)):
        within = delays <= limit // timedelta(microseconds=1)
        yield View("horizon", within.astype(float), level=limit / timedelta(hours=1))
