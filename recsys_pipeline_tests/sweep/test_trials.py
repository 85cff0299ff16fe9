from collections import Counter

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.models.core.lists import recommend
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.pipeline.results.trials import load_model, trial_counts
from recsys_pipeline.sweep.validity import list_faults
from recsys_pipeline_tests.support import build, build_fold, day, planted_log, select, write_study

MODELS = '[[models]]\nfamily = ["random", "popular", "item_knn", "ease", "pure_svd", "als", "bpr"]\n'
LISTS = "SELECT variant, query_id, rank, item_id, score FROM recommendations {} ORDER BY ALL"


@pytest.mark.slow
def test_row_order_and_workers_change_nothing(tmp_path):
    log = planted_log()
    first = build(write_study(tmp_path / "a", log, rest=f"[compute]\nworkers = 1\n{MODELS}"), "metrics")
    shuffled = log.sample(frac=1, random_state=0)
    second = build(write_study(tmp_path / "b", shuffled, rest=f"[compute]\nworkers = 2\n{MODELS}"), "metrics")
    assert trial_counts(first) == {"fitted": 7, "reused": 0, "failed": 0}
    for query in (LISTS.format(""), "FROM metrics ORDER BY ALL"):
        assert select(first, query) == select(second, query)


def test_fitted_variants_give_the_stored_lists_again(tmp_path):
    project = build(write_study(tmp_path, planted_log(), rest=MODELS), "recommendations")
    fold = load_fold(Context(project), "2024-01-22")
    stored = load_lists(Context(project), fold)
    for variant in stored.variants:
        again = recommend(load_model(Context(project), fold, variant), fold.queries["catalogue"], 20).items
        np.testing.assert_array_equal(again, stored.read(variant, "logged")[:, :20])


@pytest.mark.slow
def test_ease_on_200000_items_is_refused_and_the_others_finish(tmp_path):
    log = pd.DataFrame({"user_id": np.arange(200_000) % 1000, "item_id": np.arange(200_000), "time": day(0)})
    log.loc[len(log)] = [1, 2, day(13)]
    both = '[[models]]\nfamily = ["ease", "popular"]'
    project = build(write_study(tmp_path, log, rest=both, log_keys="end = 2024-01-15"), "metrics")
    (_, status, reason), popular = select(project, "SELECT variant, status, reason FROM trials ORDER BY ALL")
    assert status == "failed" and "needs about 320.0 GB" in reason
    assert popular == ("popular", "fitted", None)
    assert trial_counts(project) == {"fitted": 1, "reused": 0, "failed": 1}


def test_invalid_lists_are_counted(tmp_path):
    fold = build_fold(tmp_path, [("u", "a", day(0)), ("v", "b", day(0)), ("v", "c", day(0)), ("u", "b", day(13))])
    faults = list_faults(np.array([[0, 1, 1, -1, 2, 3]], np.int32), fold.queries["catalogue"])
    assert Counter(faults.values()) == {1: 4}
