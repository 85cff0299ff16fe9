from datetime import date, timedelta

import pytest

from recsys_pipeline.pipeline.engine.planner import CheckError
from recsys_pipeline.splits.calendar import week_partitions
from recsys_pipeline_tests.support import (
    COLUMNS,
    ONE_FOLD,
    POPULAR,
    build,
    build_fold,
    day,
    planted_log,
    select,
    write_study,
)

COUNTS = "SELECT train_events, queries, known_queries, unknown_queries, targets FROM folds"


def counts(folder, rows, **options):
    return select(build(write_study(folder, rows, **options), until="folds"), COUNTS)[0]


def test_the_cutoff_belongs_to_the_test(tmp_path):
    rows = [("u", item, day(7, seconds=at)) for item, at in zip("abc", (-1, 0, 1), strict=True)]
    assert counts(tmp_path, rows, split=ONE_FOLD + "last_window = 2024-01-08") == (1, 1, 1, 0, 2)


@pytest.mark.parametrize(("repeats", "known"), [("true", 2), ("false", 1)])
def test_a_repeat_is_a_target_only_where_repeats_count(tmp_path, repeats, known):
    rows = [("u", "a", day(0)), ("u", "a", day(8)), ("v", "b", day(13))]
    assert counts(tmp_path, rows, split=f"{ONE_FOLD}repeats = {repeats}") == (1, 2, known, 2 - known, known)


def test_cold_users_can_be_dropped(tmp_path):
    rows = [("u", "a", day(0)), ("u", "b", day(8)), ("v", "b", day(13))]
    assert counts(tmp_path, rows, split=ONE_FOLD + 'cold_users = "drop"') == (1, 1, 1, 0, 1)


def test_the_relevance_rule_sets_weights_and_targets(tmp_path):
    rows = [
        ("u", "a", day(0), "view", 5),
        ("u", "a", day(1), "buy", 5),
        ("u", "b", day(1), "view", 1),
        ("u", "c", day(1), "hover", 5),
        *[("u", item, day(13), "buy", value) for item, value in (("b", 5), ("d", 4), ("e", 3))],
    ]
    rule = '[relevance]\nevents = ["view", "buy"]\nmin_value = 4\nweights = { buy = 3 }\n'
    fold = build_fold(tmp_path, rows, columns=COLUMNS | {"event": "event", "value": "value"}, rest=rule + POPULAR)
    assert fold.train.positives.toarray().tolist() == [[3, 0, 0]]
    assert fold.targets["logged"]["item_id"].to_pylist() == ["d"]


def test_the_last_window_is_the_latest_whole_one(tmp_path):
    log = planted_log(weeks=6)
    project = build(write_study(tmp_path, log[log.time < day(41)], split="folds = 2"), until="folds")
    roles = select(project, "SELECT fold, role FROM folds ORDER BY fold")
    assert roles == [("2024-01-15", "validation"), ("2024-01-22", "validation"), ("2024-01-29", "holdout")]


def test_too_few_known_queries_fail_the_fold(tmp_path):
    with pytest.raises(CheckError, match=r"19 known .* under split\.min_known_queries = 20"):
        counts(tmp_path, planted_log(users=19), split="folds = 1")


def test_the_first_partition_holds_the_distant_past():
    weeks = [(date(2001, 1, 1) + timedelta(weeks=number)).isoformat() for number in range(1000)]
    partitions = week_partitions(weeks)
    assert 27 <= len(partitions) <= 40
    assert [week for own in partitions.values() for week in own] == weeks
