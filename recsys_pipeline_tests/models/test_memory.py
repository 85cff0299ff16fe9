"""A family's estimate of its memory, against what fitting it really allocates."""

import tracemalloc
from functools import cached_property

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.models.core.base import Size
from recsys_pipeline.models.registry import FAMILIES
from recsys_pipeline.splits.training import Training
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline_tests.support import POPULAR, build_fold, day

pytestmark = pytest.mark.slow

USERS, ITEMS, EVENTS = 1500, 1000, 15_000
ITEM_TABLE = '[items]\npath = "items.csv"\ncolumns = { item = "item_id", text = "text" }\n'
SMALL_CHANGE = 100_000  # bytes that no estimate need count
COPIES_OF_A_WEIGHT = 4  # torch's memory is not traced: each weight, its gradient and Adam's two moments
SHORT_FIT = {"epochs": 1, "iterations": 1, "trees": 2}


@pytest.fixture(scope="module")
def fold(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("sized"), np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.integers(200, size=3)) for _ in range(ITEMS)]
    pd.DataFrame({"item_id": range(ITEMS), "text": texts}).to_csv(folder / "items.csv", index=False)
    users = rng.integers(USERS, size=EVENTS)
    items = users % 20 + 20 * rng.integers(ITEMS // 20, size=EVENTS)
    times = [day(days) for days in 35 * rng.random(EVENTS)]
    fold = build_fold(
        folder, pd.DataFrame({"user_id": users, "item_id": items, "time": times}), rest=ITEM_TABLE + POPULAR
    )
    for name, part in vars(Training).items():  # the training data is not the model's memory
        if isinstance(part, cached_property):
            getattr(fold.train, name)
    return fold


@pytest.mark.parametrize("family", [name for name in FAMILIES["recommender"] if name != "lists"])
def test_the_estimate_covers_a_fit_without_gross_excess(family, fold):
    train = fold.train
    variant = Variant.of(family, {key: value for key, value in SHORT_FIT.items() if key in Variant.of(family).params})
    first, model = variant.model(), variant.model()
    first.threads = model.threads = 1  # a second thread only waits, on a busy machine
    first.fit(train)  # imports and compiles
    train.shared("nothing", list)
    tracemalloc.start()
    try:
        model.fit(train)
        used = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    estimate = model.memory(Size(train.n_users, train.n_items, train.seen.nnz, train.events.table.num_rows))
    if model.runtime == "torch":
        used += COPIES_OF_A_WEIGHT * sum(array.nbytes for array in model.state().values())
    else:
        assert estimate <= 10 * (used + SMALL_CHANGE)
    assert used <= estimate + SMALL_CHANGE
