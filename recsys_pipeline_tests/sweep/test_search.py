import numpy as np
import pytest

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline.study.verdict import Search
from recsys_pipeline.sweep.search import search_grid
from recsys_pipeline_tests.support import build, day, planted_log, select, write_study

GRID = {"family": "ease", "regularization": {"low": 1.0, "high": 1e6, "log": True}}
RANGE = '[[models]]\nfamily = "item_knn"\nweighting = "bm25"\nneighbours = { low = 2, high = 40 }\nb = { low = 0.0, high = 1.0 }\n'


def closeness(variants):
    return {variant.id: -abs(np.log(variant.params["regularization"] / 300)) for variant in variants}


def test_tpe_gathers_near_the_best_and_150_trials_are_distinct():
    found = {
        method: list(search_grid(GRID, Search(method=method, trials=150), closeness)) for method in ("tpe", "random")
    }
    assert all(len({variant.id for variant, _ in own}) == 150 for own in found.values())
    later = {method: np.median([value for _, value in own[50:]]) for method, own in found.items()}
    assert later["tpe"] > later["random"] / 2


@pytest.mark.slow
def test_a_search_resumes_and_never_sees_the_holdout(tmp_path):
    def searched(folder, log, trials):
        project = build(
            write_study(folder, log, split="folds = 1", rest=f"[search]\ntrials = {trials}\n{RANGE}"), "leaderboard"
        )
        return project, select(project, "SELECT variant, value FROM search ORDER BY trial")

    log = planted_log()
    _, first = searched(tmp_path / "a", log, 6)
    project, longer = searched(tmp_path / "a", log, 14)
    assert longer[:6] == first and trial_counts(project) == {"fitted": 16, "reused": 12, "failed": 0}
    assert select(project, "SELECT value FROM leaderboard LIMIT 1")[0][0] == pytest.approx(
        max(own for _, own in longer)
    )
    log.loc[log.time >= day(21), "item_id"] = "changed"
    assert searched(tmp_path / "b", log, 14)[1] == longer


@pytest.mark.parametrize(
    ("axis", "message"), [({"low": 5, "high": 1}, "under high"), ({"low": -1, "high": 1}, "greater")]
)
def test_a_bad_range_is_refused(axis, message):
    with pytest.raises(UserError, match=message):
        list(search_grid(GRID | {"regularization": axis}, Search(), closeness))


DROPPING = """[search]
drop_losers = true
[[models]]
family = ["popular", "ease", "item_knn"]
[[models]]
family = "random"
seed = [0, 1]
[[models]]
family = "popular"
days = 7
name = "last week"
"""


def test_clear_losers_are_fitted_on_one_fold_and_named(tmp_path):
    project = build(write_study(tmp_path, planted_log(), split="folds = 2", rest=DROPPING), "verdict")
    assert select(project, "SELECT variant FROM dropped ORDER BY ALL") == [("random",), ("random-seed=1",)]
    assert any("dropped 2 of 6 variants" in warning for warning in project.warnings())
    assert len(project.fitted) == 6 + 4 * 2
    board = "SELECT variant, value, holdout_value FROM leaderboard WHERE variant != 'random' ORDER BY rank"
    kept = select(project, board)
    assert {name for name, *_ in kept} == {"popular", "ease", "item_knn", "last week"}
    whole = build(
        write_study(tmp_path, planted_log(), split="folds = 2", rest=DROPPING.replace("true", "false")), "verdict"
    )
    assert select(whole, board) == kept and len(whole.fitted) == 2 * 2


@pytest.mark.slow
def test_a_losing_arm_with_online_results_stays(tmp_path):
    (tmp_path / "online.csv").write_text("variant,value\nrandom,0.01\nease,0.03\n")
    rest = '[online]\npath = "online.csv"\n' + DROPPING
    project = build(write_study(tmp_path, planted_log(), split="folds = 2", rest=rest), "search")
    assert any("dropped nothing" in warning for warning in project.warnings())


def test_dropping_says_when_it_has_no_effect(tmp_path):
    project = build(write_study(tmp_path, planted_log(), rest=DROPPING), "search")
    assert any("no effect, as the study has only one fold" in warning for warning in project.warnings())
