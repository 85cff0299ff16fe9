import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from recsys_pipeline.metrics.impressions import impression_metrics
from recsys_pipeline.models.rankers.features import Features
from recsys_pipeline.sweep.variants import Variant

QUICK = {"batch_size": 128, "learning_rate": 0.01, "epochs": 8}


def features_of(rows, n_train):
    rows = rows.assign(time=np.arange(len(rows)), user_id=rows.user_id.astype(str))
    return Features(pa.Table.from_pandas(rows), np.arange(len(rows)) < n_train)


def chances(family, rows, n_train):
    model = Variant.of(family, QUICK if family in ("two_tower", "dcn_v2", "din", "mmoe") else {}, "ranker").model()
    model.fit(features := features_of(rows, n_train))
    return model, model.predict(features, np.arange(n_train, len(rows)))


def auc(family, rows, n_train):
    return roc_auc_score(rows.label[n_train:], chances(family, rows, n_train)[1])


def crossed(first, second, size=5000):
    """A positive where two features agree. Every user is new, and neither feature tells anything alone."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"user_id": range(size), "item": -1, first: rng.integers(0, 4, size), second: rng.integers(0, 4, size)}
    )
    return rows.assign(label=(rows[first] % 2 == rows[second] % 2) ^ (rng.random(size) < 0.05))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["lightgbm", "two_tower", "dcn_v2", "mmoe"])
def test_a_feature_cross_is_learnt_where_logistic_regression_fails(family):
    rows = crossed("user:age", "item:colour")
    assert auc(family, rows, 4000) > 0.9 and auc("logistic", rows, 4000) < 0.6


def test_logistic_regression_learns_a_context_that_click_rate_cannot():
    rows = crossed("context:tab", "item:colour").assign(label=lambda own: own["context:tab"] > 1)
    assert auc("logistic", rows, 4000) > 0.95 and auc("click_rate", rows, 4000) == 0.5


@pytest.mark.slow
def test_din_learns_from_history_where_dcn_cannot():
    """Each user likes one item of 0 to 9, and later likes only its partner among 10 to 19."""
    rng, users = np.random.default_rng(0), np.arange(3000)
    first = rng.integers(0, 10, len(users))
    second = np.where(rng.random(len(users)) < 0.5, first, rng.integers(0, 10, len(users)))
    rows = pd.DataFrame(
        {"user_id": np.tile(users, 2), "item": np.r_[first, second + 10], "label": np.r_[users >= 0, first == second]}
    )
    assert auc("din", rows, 5500) > 0.9 and auc("dcn_v2", rows, 5500) < 0.65


@pytest.mark.slow
def test_mmoe_learns_two_labels_that_have_nothing_in_common():
    rows = crossed("user:age", "item:colour").assign(**{"label:like": lambda own: own["user:age"] > 1})
    both = chances("mmoe", rows, 4000)[0].network.chances(np.arange(4000, 5000))
    assert (
        roc_auc_score(rows.label[4000:], both[:, 0]) > 0.9
        and roc_auc_score(rows["label:like"][4000:], both[:, 1]) > 0.9
    )


@pytest.mark.slow
@pytest.mark.parametrize("family", ["lightgbm", "din"])
def test_test_labels_change_no_prediction(family):
    rows = crossed("user:age", "item:colour", 1500).assign(
        user_id=lambda own: own.index % 50, item=lambda own: own.index % 7
    )
    flipped = rows.assign(label=rows.label ^ (rows.index >= 1000))
    np.testing.assert_array_equal(chances(family, rows, 1000)[1], chances(family, flipped, 1000)[1])


def test_a_training_row_sees_neither_its_own_label_nor_its_own_moment():
    rows = pd.DataFrame({"user_id": "u", "item": range(60), "label": True, "time": np.arange(60) // 2})
    features = Features(pa.Table.from_pandas(rows), np.ones(60, bool))
    assert np.ptp(features.rate(features.fields["item:"], np.array(0.3))) == 0
    assert features.history(np.array([3]))[1].tolist() == [0, 1]
    assert features.history(np.array([59]))[1].tolist() == list(range(8, 58))


def test_the_metrics_agree_with_scikit_learn_ties_included():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"user": rng.integers(0, 150, 900), "label": rng.random(900) < 0.3, "chance": rng.integers(1, 5, 900) / 5}
    )
    each = [roc_auc_score(own.label, own.chance) for _, own in rows.groupby("user") if own.label.nunique() == 2]
    found = {name: (value, n) for name, value, n in impression_metrics(*(rows[own].to_numpy() for own in rows))}
    assert found["uauc"] == (pytest.approx(np.mean(each)), len(each))
    assert found["auc"][0] == pytest.approx(roc_auc_score(rows.label, rows.chance))
    assert found["log_loss"][0] == pytest.approx(log_loss(rows.label, rows.chance))
