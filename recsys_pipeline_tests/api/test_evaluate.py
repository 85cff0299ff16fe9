import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline import UserError, evaluate
from recsys_pipeline.api import frames
from recsys_pipeline.api import lists as given
from recsys_pipeline.metrics.reference import query_metrics
from recsys_pipeline_tests.support import recsys

REFERENCE = Path(__file__).parent.parent / "metrics" / "reference"


def lists_of(**lists):
    rows = [(user, item, rank) for user, items in lists.items() for rank, item in enumerate(items.split(), 1)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rank"])


def value(result, metric, k, view="full"):
    return result.metrics.query("metric == @metric and k == @k and view == @view").value.item()


def random_case(seed):
    rng = np.random.default_rng(seed)
    lists = pd.DataFrame(
        [
            (variant, user, item, rank)
            for variant in "ab"
            for user in rng.permutation(30)[:25]
            for rank, item in enumerate(rng.integers(0, 20, rng.integers(1, 15)), 1)
        ],
        columns=["model", "user_id", "item_id", "rank"],
    )
    return lists, pd.DataFrame({"user_id": rng.integers(0, 30, 90), "item_id": rng.zipf(1.4, 90) % 25})


@pytest.mark.parametrize(
    ("listed", "targets", "k", "expected"),
    [
        ("a x y", "a a", 3, {"precision": 1 / 3, "recall": 1, "ndcg": 1}),
        ("a a x", "a b", 3, {"recall": 0.5, "ndcg": 0.6131}),
        ("b c a", "a b c", 2, {"ndcg": 1}),
    ],
)
def test_faults_that_other_tools_have_had(listed, targets, k, expected):
    result = evaluate(lists_of(u=listed), lists_of(u=targets), k=k)
    assert {metric: value(result, metric, k) for metric in expected} == pytest.approx(expected, abs=1e-4)
    assert any("repeat an item" in warning for warning in result.warnings) == (listed == "a a x")


def test_a_known_query_without_a_list_is_a_miss_and_an_unknown_one_is_not():
    result = evaluate(lists_of(u="a", stranger="a"), lists_of(u="a", v="b"), k=3)
    assert result.metrics.query("metric == 'recall' and view == 'full'")[["value", "queries"]].values.tolist() == [
        [0.5, 2]
    ]
    assert (result.known_queries, result.unknown_queries) == (2, 1)


def test_no_known_query_is_an_error_and_never_zero():
    with pytest.raises(UserError, match="no query is known"):
        evaluate(lists_of(u="a"), lists_of())


def test_441_hits_in_748_known_of_60000_queries():
    lists = pd.DataFrame({"query_id": range(60_000), "item_id": 1, "rank": 1})
    test = pd.DataFrame({"query_id": range(748), "item_id": [1] * 441 + [2] * 307})
    assert f"{value(evaluate(lists, test, k=20), 'hit_rate', 20):.2%}" == "58.96%"


@pytest.mark.parametrize("seed", range(8))
def test_it_equals_brute_force_on_the_full_and_the_sampled_test(seed):
    lists, test = random_case(seed)
    result = evaluate(lists, test, k=[2, 5], iqr_coefs=[0], sample_seed=seed)
    sampled = result.debiased_test(0).query("kept")
    for view, rows in (("full", test.astype(str).rename(columns={"user_id": "query_id"})), ("iqr_sampled", sampled)):
        for (variant, k), found in result.metrics[result.metrics.view == view].groupby(["variant", "k"]):
            own = lists[lists.model == variant].astype(str)
            each = [
                query_metrics(list(own.item_id[own.user_id == user]), set(items), k)
                for user, items in rows.groupby("query_id").item_id
            ]
            expected = pd.DataFrame(each).mean()[found.metric]
            assert len(found) >= 10 and list(found.value) == pytest.approx(list(expected))


@pytest.mark.parametrize("seed", range(5))
def test_row_order_id_spelling_duplicate_rows_and_scores_change_nothing(seed):
    lists, test = random_case(seed)

    def metrics(*tables, views=("full", "iqr", "iqr_sampled")):
        return evaluate(*tables, views=views).metrics

    def messy(rows):
        return pd.concat([rows, rows[::3]]).sample(frac=1, random_state=seed)

    def respelled(rows):
        return rows.assign(user_id=[f"пользователь {99 - own}" for own in rows.user_id], item_id=-rows.item_id * 10**12)

    plain, scored = metrics(lists, test), lists.assign(score=1 / lists["rank"]).drop(columns="rank")
    by_name = {name: rows.drop(columns="model") for name, rows in lists.groupby("model")}
    for other in (
        (messy(lists), messy(test)),
        (scored, test),
        (messy(scored), test.astype(float)),
        (by_name, test.astype(str)),
    ):
        pd.testing.assert_frame_equal(metrics(*other), plain)
    exact = ("full", "iqr")
    pd.testing.assert_frame_equal(
        metrics(respelled(lists), respelled(test), views=exact), metrics(lists, test, views=exact)
    )


def test_per_query_values_average_to_the_metric():
    result = evaluate(*random_case(0), iqr_coefs=[0.5])
    rows = result.per_query("map", 5, 0.5).query("variant == 'b'")
    expected = result.metrics.query("variant == 'b' and view == 'iqr' and metric == 'map' and k == 5").value.item()
    assert np.average(rows.value, weights=rows.weight) == pytest.approx(expected)


@pytest.mark.parametrize(("listed", "tested"), [("17850", "17850.0"), ("caf\u00e9", "cafe\u0301"), ("SKU1", "sku1")])
def test_ids_that_differ_only_in_spelling_get_a_warning(listed, tested):
    assert "1 item ids do not match" in evaluate(lists_of(u=f"a {listed}"), lists_of(u=f"a {tested}")).warnings[0]


def test_equal_scores_are_ordered_by_id_as_text():
    lists = pd.DataFrame({"user_id": 1, "item_id": [9, 10], "score": 0.5})
    assert value(evaluate(lists, lists[1:], k=1), "hit_rate", 1) == 1


def test_diversity_popularity_and_coverage_by_hand():
    items = pd.DataFrame({"item_id": list("abcde"), "categories": ["x|y", "y", None, "z", "z"]})
    result = evaluate(lists_of(u="a b c d", v="a", w="c a"), lists_of(u="a"), lists_of(p="a b", q="a"), items, k=4)
    assert value(result, "diversity", 4) == pytest.approx(((0.5 + 1 + 1) / 3 + 0) / 2)
    assert value(result, "popularity", 4) == pytest.approx((3 / 4 + 2 + 1) / 3)
    assert value(result, "coverage", 4) == 4 / 5


def test_strata_have_caps_of_their_own():
    counts = {"a": 8, "b": 8, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1, "h": 1, "i": 1}
    test = pd.DataFrame(
        [(user, item) for item, n in counts.items() for user in range(n)], columns=["user_id", "item_id"]
    )
    items = pd.DataFrame({"item_id": list(counts), "categories": ["hits"] * 2 + ["tail"] * 7})
    kept = [
        evaluate(test.assign(score=1), test, items=items, stratify=own).debiased_test(0).kept.sum()
        for own in (False, True)
    ]
    assert kept == [9, 23]


def test_min_value_counts_the_higher_targets_alone():
    test = lists_of(u="a b", v="a").assign(rating=[5, 4, 4])
    rows = evaluate(lists_of(u="a", v="x"), test, k=1, min_values=[5]).metrics.query("view == 'min_value'")
    assert rows.query("metric == 'recall'")[["value", "queries", "level"]].values.tolist() == [[1, 1, 5]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="rank"), {}, "no column 'rank' or 'score'"),
        (lambda rows: rows.rename(columns={"item_id": "item"}), {}, "Did you mean 'item'"),
        (lambda rows: rows.assign(rank=[0.5, 1]), {}, "whole numbers"),
        (lambda rows: rows.assign(item_id=["a", None]), {}, "missing in row 1"),
        (lambda rows: rows[:0], {}, "holds no lists"),
        (lambda rows: rows, {"k": 10**6}, "less than or equal to 1000"),
    ],
)
def test_mistakes_are_named(change, options, message):
    with pytest.raises(UserError, match=message):
        evaluate(change(lists_of(u="a b")), lists_of(u="a"), **options)


def test_the_command_gives_the_reference_values():
    expected = pd.read_csv(REFERENCE / "expected.csv")
    grid = [f"--k={k}" for k in set(expected.k)] + [f"--iqr-coef={coef}" for coef in set(expected.iqr_coef.dropna())]
    result = recsys(
        "evaluate", "--recommendations", REFERENCE / "recommendations.csv", "--test", REFERENCE / "test.csv", *grid
    )
    both = expected.merge(pd.read_csv(io.StringIO(result.stdout)), on=["view", "iqr_coef", "metric", "k"])
    assert len(both) == len(expected) and "unknown queries" in result.stderr
    np.testing.assert_allclose(both.value_y, both.value_x, rtol=0, atol=1e-9)


def test_a_bad_row_of_a_file_is_named_by_its_line(tmp_path):
    (tmp_path / "lists.csv").write_text("user_id,item_id,rank\nu,a,1\n\nu,b,second\n")
    with pytest.raises(UserError, match=r"lists\.csv line 4: second is not a plain number"):
        evaluate(tmp_path / "lists.csv", lists_of(u="a"))


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from recsys_pipeline import evaluate", {"dagster", "torch"}),
        ("import recsys_pipeline.cli.main", {"dagster", "torch", "numpy", "pandas", "duckdb"}),
    ],
)
def test_heavy_libraries_are_not_imported(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())


def test_lists_of_several_folds_are_not_merged(tmp_path):
    lists = pd.concat([lists_of(u="a b").assign(fold="one"), lists_of(u="b a").assign(fold="two")])
    lists.to_csv(tmp_path / "lists.csv")
    with pytest.raises(UserError, match="cover 2 folds"):
        evaluate(lists, lists_of(u="a"))
    options = {"recommendations": {"where": "fold = 'two'"}}
    assert value(evaluate(tmp_path / "lists.csv", lists_of(u="a"), k=2, options=options), "mrr", 2) == 0.5


@pytest.mark.parametrize("seed", range(5))
def test_the_compiled_kernels_equal_their_references(seed):
    rng = np.random.default_rng(seed)
    raw, lookup = rng.integers(5, 25, 30), rng.integers(-1, 9, 20).astype(np.int32)
    np.testing.assert_array_equal(frames._present(raw, 5, 20), frames._present_reference(raw, 5, 20))
    np.testing.assert_array_equal(frames._look_up(raw, 5, lookup), frames._look_up_reference(raw, 5, lookup))
    query, item = rng.integers(0, 4, (2, 4 + 6 * seed), np.int32)
    rank, fast, plain = rng.integers(1, 8, len(query)), np.full((4, 5), -1, np.int32), np.full((4, 5), -1, np.int32)
    assert given._place(query, item, rank, 1, fast) == given._place_reference(query, item, rank, 1, plain)
    np.testing.assert_array_equal(fast, plain)
    assert given._blank_repeats(fast, 4) == given._blank_repeats_reference(plain)
    np.testing.assert_array_equal(fast, plain)


def test_the_leaderboard_has_paired_intervals_and_lifts(tmp_path):
    test = pd.DataFrame({"user_id": range(400), "item_id": np.arange(400) % 20})
    old = test.assign(rank=1, item_id=test.item_id.where(test.user_id < 200, 99))
    new = old.assign(item_id=test.item_id.where(test.user_id < 220, 99))
    result = evaluate({"old": old, "new": new, "twin": old}, test, k=1)
    board = result.leaderboard("old").set_index("variant")
    assert board.lift.to_dict() == pytest.approx({"new": 0.1, "old": 0, "twin": 0})
    assert board.finding.to_dict() == {"new": "ahead", "old": "none", "twin": "none"}
    assert board.low["new"] < board.high["old"] and 0 < board.lift_low["new"] < 0.1  # only pairing tells them apart
    assert "lift" not in result.leaderboard() and "twin" in result._repr_html_()
    assert "twin" in result.report(tmp_path / "a.html", "old").read_text(encoding="utf-8")
    with pytest.raises(UserError, match="Did you mean 'old'"):
        result.leaderboard("olde")


@pytest.mark.slow
def test_an_accented_name_survives_an_ascii_locale(tmp_path):
    lists_of(u="a").assign(variant="caf\u00e9").to_csv(path := tmp_path / "lists.csv")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = recsys("evaluate", "--recommendations", path, "--test", path, "--k=1", **ascii_only)
    assert result.returncode == 0 and "caf\u00e9" in result.stdout
