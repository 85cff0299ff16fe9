from itertools import product

import numpy as np
import pytest

from recsys_pipeline.splits.relevance import requested_weight, weight_sql
from recsys_pipeline.sql import reader
from recsys_pipeline.study.split import Relevance
from recsys_pipeline_tests.support import COLUMNS, ONE_FOLD, build, build_fold, day, write_study

WITH_EVENTS = COLUMNS | {"event": "event", "value": "price"}
LOG = [
    ("u", "a", day(0), "view", None),
    ("u", "a", day(1), "buy", 9.0),
    ("u", "a", day(2), "buy", 3.0),
    ("u", "b", day(3), "view", None),
    ("u", "c", day(8), "view", None),
    ("u", "d", day(8, minutes=1), "buy", 2.0),
    ("u", "e", day(13), "view", None),
]


@pytest.mark.parametrize("protocol", ["window", "leave-last-out", "next-purchase"])
def test_all_events_train_and_purchases_judge(tmp_path, protocol):
    rest = '[relevance]\ntargets = "buy"\nweights = { buy = 4 }'
    fold = build_fold(tmp_path, LOG, columns=WITH_EVENTS, split=f'{ONE_FOLD}protocol = "{protocol}"', rest=rest)
    assert fold.targets["logged"]["item_id"].to_pylist() == ["d"]
    assert list(fold.train.positives.data[:2]) == [4, 1]


def test_a_model_sees_counts_values_types_and_times_and_cannot_change_them(tmp_path):
    fold = build_fold(tmp_path, LOG, columns=WITH_EVENTS, rest='[relevance]\nweight_by = "value"')
    assert list(fold.train.positives.data) == [9, 1]
    for log in (fold.train.log, fold.queries["catalogue"].log):
        assert log.counts().toarray().tolist() == [[3, 1]] and log.counts("buy").toarray().tolist() == [[2, 0]]
        assert log.totals(log.value).toarray().tolist() == [[12, 0]]
        assert list(fold.queries["catalogue"].asked_at[0] - log.time) == [np.timedelta64(n, "D") for n in (7, 6, 5, 4)]
        with pytest.raises(ValueError, match="read-only"):
            log.weight[0] = 0


def test_settings_that_cannot_apply_say_so(tmp_path):
    rest = '[relevance]\nevents = ["buy", "cart"]\nweights = { view = 1, buy = 4 }\n'
    rest += '[items]\npath = "log.csv"\nwhere = "item_id != \'e\'"'
    said = " ".join(build(write_study(tmp_path, LOG, columns=WITH_EVENTS, rest=rest), until="folds").warnings())
    assert "weights has no effect for view" in said and "names 'cart', but no event" in said
    assert "write the condition as items.eligible" in said


@pytest.mark.parametrize("weight_by", [None, "value", "log_value"])
def test_the_server_weighs_an_event_as_training_does(weight_by):
    rule = Relevance(events=("view", "buy"), min_value=-1, weights={"buy": 3}, weight_by=weight_by)
    sql = f"SELECT {weight_sql(rule)} FROM (SELECT 'a' AS item_id, $1::VARCHAR AS event, $2::DOUBLE AS value)"
    with reader() as db:
        for event, value in product(["view", "buy", "cart", None], [-2, -0.5, 0, 7.5]):
            assert db.execute(sql, [event, value]).fetchall()[0][0] == pytest.approx(
                requested_weight(rule, event, value)
            )
