"""Outside lists count only on folds that they precede."""

import html

import dagster as dg
import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.cli.summary import decision_summary
from recsys_pipeline.errors import UserError
from recsys_pipeline.orchestration.home import dagster_home
from recsys_pipeline.pipeline.results.leaks import LEAK_CHECK
from recsys_pipeline.pipeline.results.report import show_report
from recsys_pipeline_tests.support import (
    POPULAR,
    build,
    build_fold,
    day,
    fit,
    frame,
    models,
    planted_log,
    real_study,
    recsys,
    select,
    write_study,
)

LOG = planted_log(users=240, groups=4, items_per_group=100)
FOLDS = {"2024-01-15": day(14), "2024-01-22": day(21)}
SPLIT = "folds = 1\nmin_known_queries = 1\n"


def whole_log():
    """What a model lists that has learnt the whole log by heart."""
    return LOG[["user_id", "item_id"]].assign(score=1)


def honest(cutoff):
    """The bestsellers of each user's own group."""
    counts = LOG[LOG.time < cutoff].item_id.value_counts().rename("score").reset_index()
    users = LOG[["user_id"]].assign(group=LOG.item_id.str[:2]).drop_duplicates()
    return users.merge(counts.assign(group=counts.item_id.str[:2])).drop(columns="group")


def by_fold(*lists):
    return pd.concat(rows.assign(fold=fold) for fold, rows in zip(FOLDS, lists, strict=True))


def study_of(folder, lists, keys="", rest=POPULAR):
    lists.to_csv(folder / "theirs.csv", index=False)
    return write_study(folder, LOG, split=SPLIT, rest=rest + models("lists", name="theirs", path="theirs.csv") + keys)


def checks(project):
    found = [check for fold in FOLDS for check in project.require("metrics", fold).checks if check.name == LEAK_CHECK]
    return [None if check.passed else check.message for check in found]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("", "Add made_at"),
        ("trusted = true", "Add made_at"),
        ("made_at = 2024-01-29", "made after the fold began"),
        ("made_at = 2024-01-01", "seems to have seen the test"),
    ],
)
def test_lists_of_the_whole_log_are_shown_and_decide_nothing(tmp_path, keys, cause):
    blend = '\n[[models]]\nfamily = "blend"\nname = "both"\nvariants = ["theirs", "popular"]\n'
    project = build(study_of(tmp_path, whole_log(), keys + blend, models("popular", "item_knn")), "verdict")
    board = frame(project, "FROM leaderboard").set_index("variant")
    assert set(board.index[2:]) == {"theirs", "both"} and board["rank"].isna().tolist() == [False, False, True, True]
    assert board.value.idxmax() == "theirs" and cause in board.set_aside["theirs"]
    assert "is made from theirs" in board.set_aside["both"] and all(cause in message for message in checks(project))
    for table in ("lifts", "forecast", "shortlist", "leaderboard_folds", "winners"):
        assert not {"theirs", "both"} & set(frame(project, f"FROM {table}").variant), table
    assert "leaves out" in select(project, "SELECT sentence FROM verdict WHERE topic = 'set aside'")[0][0]


@pytest.mark.slow
def test_the_command_the_report_and_dagster_all_say_so(tmp_path):
    study = study_of(tmp_path, whole_log(), "made_at = 2024-01-29", models("popular", "item_knn"))
    result = recsys("run", study)
    said = " ".join(result.stderr.split())
    assert (
        result.returncode == 0
        and "theirs was made after the fold began" in said
        and "leaves out theirs" in result.stdout
    )
    project = build(study)
    assert decision_summary(project)["leader"] != "theirs"
    assert "theirs was made after the fold began" in html.unescape(show_report(project).read_text())
    with dg.DagsterInstance.from_config(str(dagster_home(project.store))) as instance:
        key = dg.AssetCheckKey(dg.AssetKey("metrics"), LEAK_CHECK)
        records = instance.event_log_storage.get_asset_check_execution_history(key, 10)
    assert {(record.partition, record.evaluation.passed) for record in records} == {(fold, False) for fold in FOLDS}


@pytest.mark.slow
def test_undated_lists_are_no_baseline_and_no_study(tmp_path):
    study = study_of(tmp_path, whole_log(), rest=f'[verdict]\nbaseline = "theirs"\n{POPULAR}')
    with pytest.raises(UserError, match=r"study.toml: verdict.baseline: theirs has no date.*Add made_at"):
        build(study, "verdict")
    with pytest.raises(UserError, match=r"no variant can be compared.*Add made_at"):
        build(study_of(tmp_path, whole_log(), rest=""), "verdict")


@pytest.mark.slow
def test_honest_lists_lead_though_the_studys_own_models_are_weak(tmp_path):
    project = build(study_of(tmp_path, by_fold(*map(honest, FOLDS.values()))), "verdict")
    assert checks(project) == [None, None] and decision_summary(project)["lift"] > 1.5
    assert select(project, "SELECT variant FROM variants ORDER BY 1") == [("popular",), ("theirs",)]


@pytest.mark.slow
def test_a_leak_on_the_holdout_alone_confirms_nothing_unless_it_is_trusted(tmp_path):
    lists, holdout = by_fold(honest(day(14)), whole_log()), "SELECT sentence FROM verdict WHERE topic = 'holdout'"
    project = build(study_of(tmp_path, lists), "verdict")
    assert checks(project)[0] is None and "seems to have seen the test" in checks(project)[1]
    assert decision_summary(project)["leader"] == "theirs" and "checks nothing" in select(project, holdout)[0][0]
    assert "confirms" in select(build(study_of(tmp_path, lists, "trusted = true"), "verdict"), holdout)[0][0]


@pytest.mark.slow
def test_items_that_did_not_exist_yet_give_lists_away(tmp_path):
    launched = LOG.tail(5).assign(item_id=list("vwxyz"), time=day(22))
    lists = pd.concat(
        [honest(day(14)).groupby("user_id").head(5), whole_log().assign(item_id=np.resize(list("vwxyz"), len(LOG)))]
    )
    study = study_of(tmp_path, lists, "made_at = 2024-01-15")
    pd.concat([LOG, launched]).to_csv(tmp_path / "log.csv", index=False)
    assert "first appear in it, such as v, w, x" in checks(build(study, "metrics"))[1]


def test_a_column_of_times_gives_each_user_their_latest_list_before_the_fold(tmp_path):
    fold = build_fold(
        tmp_path,
        [(user, item, day(0)) for user, item in ("pa", "qb", "rc")] + [(user, "d", day(13)) for user in "pq"],
        log_keys='timezone = "Asia/Tokyo"',
    )
    rows = [
        ("p", "b", "2024-01-01"),
        ("p", "c", "2024-01-07T14:59:00Z"),
        ("p", "a", "2024-01-08 00:00"),
        ("p", "b", "2024-01-07T15:01:00Z"),
        ("q", "a", "2024-01-09"),
    ]

    def fitted(rows, made_at="written"):
        lists = pd.DataFrame(rows, columns=["user_id", "item_id", "written"]).assign(score=1)
        lists.to_csv(tmp_path / "theirs.csv", index=False)
        return fit(fold, "lists", path=str(tmp_path / "theirs.csv"), made_at=made_at)

    model = fitted(rows)
    assert (model.timing, model.listed_items.to_pylist()) == ("before", ["c", "a"]) and "50.0%" in model.fit_warnings[0]
    assert fitted(rows[3:]).timing == "after"
    assert [fitted(rows, at).timing for at in ("2024-01-08", "2024-01-08T00:00:00Z")] == ["before", "after"]
    with pytest.raises(UserError, match="'soon' in written is no time"):
        fitted([*rows, ("q", "c", "soon")])
    with pytest.raises(UserError, match="made_at is '8/1/2024', which is no column"):
        fitted(rows, "8/1/2024")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retail-quick", "movielens", "taobao", "coat"])
def test_honest_lists_raise_no_alarm_on_real_logs(tmp_path, name):
    """Beside `popular` alone, which is the hardest case."""
    original = real_study(name)
    head = original.read_text().partition("[[models]]")[0].replace('"../data', f'"{original.parent.parent}/data')
    (study := tmp_path / "study.toml").write_text(head + models("item_knn", "pure_svd", "rp3beta"))
    rows = frame(
        build(study, "recommendations"),
        "SELECT fold, variant, query_id, item_id, rank FROM recommendations WHERE rank <= 10",
    )
    rows.to_parquet(tmp_path / "theirs.parquet")
    study.write_text(head + POPULAR + models("lists", path="theirs.parquet"))
    project = build(study, "leaderboard")
    assert select(project, "SELECT count(rank), count(set_aside) FROM leaderboard") == [(4, 0)]
    assert all(check.passed for window in project.windows() for check in project.require("metrics", window.fold).checks)
