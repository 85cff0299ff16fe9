"""A study's default objective."""

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline import UserError, evaluate
from recsys_pipeline_tests.support import COLUMNS, ONE_FOLD, build, day, frame, models, select, write_study

USERS = {"hit": 100, "usual": 4, "rare": 1}
TRAIN = pd.DataFrame(
    [(f"t{user}", item) for item, n in USERS.items() for user in range(n)], columns=["user_id", "item_id"]
)
TEST = pd.DataFrame({"user_id": [1, 1, 2, 3], "item_id": ["hit", "rare", "hit", "new"]})
LISTS = pd.DataFrame(
    {"user_id": [1, 1, 1, 2, 3], "item_id": ["hit", "usual", "rare", "usual", "new"], "rank": [1, 2, 3, 1, 1]}
)


def test_it_follows_its_formula():
    hit, rare, new = (np.array([100, 1, 0]) + 4) ** -0.3
    by_query = np.array([(hit + rare / 3) / (1 + 1 / 2), 0, new]) / np.mean([hit, rare, hit, new])
    result = evaluate(LISTS, TEST, train=TRAIN, k=3)
    assert result.per_query("hedged_ndcg", 3).value.to_numpy() == pytest.approx(by_query)
    full = result.metrics.query("metric == 'hedged_ndcg' and view == 'full'")
    assert full.value.item() == pytest.approx(by_query.mean())
    assert result.leaderboard().attrs["objective"] == "ndcg@3, debiased at 1.5"


def test_it_needs_the_training_data():
    result = evaluate(LISTS, TEST, k=3)
    assert "hedged_ndcg" not in set(result.metrics.metric)
    with pytest.raises(UserError, match="needs the training data"):
        result.per_query("hedged_ndcg", 3)


def promoted_log():
    """Five items have been pushed on most users, and each user also has a few of their own group's."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", item, day(0 if rng.random() < 0.6 else 13, hours=rng.integers(24).item()))
        for user in range(600)
        for item in [
            *(f"pushed{item}" for item in rng.permutation(5)[:4]),
            *(f"g{user % 30}-{item}" for item in rng.permutation(5)[:3]),
        ]
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS.values()))


@pytest.mark.slow
def test_a_study_ranks_by_it_beside_the_full_and_the_debiased_test(tmp_path):
    rivals = models("popular") + models("item_knn", weighting="bm25", neighbours=4, b=1.0, k1=100)
    project = build(write_study(tmp_path, promoted_log(), rest=rivals), "verdict")
    board = frame(project, "FROM leaderboard").set_index("variant")
    rows = frame(project, "FROM metrics WHERE k = 10 AND view = 'full'").set_index(["metric", "variant"]).value
    assert board.value.to_dict() == pytest.approx(rows["hedged_ndcg"].to_dict())
    assert board.full_value.to_dict() == pytest.approx(rows["ndcg"].to_dict())
    assert board.index[0] != "popular" == board.full_value.idxmax()
    said = dict(select(project, "SELECT topic, sentence FROM verdict"))
    assert "another winner: popular" in said["full test"] and "at 1.5 picks the same winner" in said["debiased test"]
    assert select(project, "SELECT variant FROM winners WHERE iqr_coef IS NULL") == [("popular",)]

    stated = f"[evaluation]\nobjective = {{ k = 10 }}\n{rivals}"
    project = build(write_study(tmp_path, promoted_log(), rest=stated), "verdict")
    assert select(project, "SELECT variant FROM leaderboard WHERE rank = 1") == [("popular",)]


@pytest.mark.slow
def test_a_random_test_has_nothing_to_hedge(tmp_path):
    log = promoted_log().assign(exposure=lambda rows: np.where(rows.time > day(7), "random", "logged"))
    study = write_study(tmp_path, log, columns=COLUMNS | {"exposure": "exposure"}, split=ONE_FOLD)
    [(said,)] = select(build(study, "verdict"), "SELECT sentence FROM verdict WHERE topic = 'objective'")
    assert "leads by ndcg@10, full test, random test" in said
