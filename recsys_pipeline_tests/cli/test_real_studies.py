"""The figures that were computed apart from the product, on public data."""

import re

import pytest

from recsys_pipeline_tests.support import DATA, build, frame, models, real_study, select

pytestmark = pytest.mark.slow


def run(name, folder, instead=None, rest="", until=None):
    """The study as it is, or with other variants in place of its own."""
    text = real_study(name).read_text().replace('"../data', f'"{DATA}')
    text = text if instead is None else re.split(r"\[\[(?:models|rankers)\]\]", text)[0] + instead
    (folder / "study.toml").write_text(text + rest)
    return build(folder / "study.toml", until)


def values(project, where):
    return dict(select(project, f"SELECT variant, value FROM metrics WHERE view = 'full' AND {where}"))


def test_movielens(tmp_path):
    project = run("movielens", tmp_path)
    hit_rate = values(project, "metric = 'hit_rate' AND k = 10")
    assert select(project, "SELECT known_queries FROM folds") == [(671,)]
    assert hit_rate["popular"] == pytest.approx(0.05812, abs=1e-4)
    assert 0.10432 - 1e-3 <= hit_rate["ease-regularization=200"] <= 0.10432 + 3 / 671 + 1e-3
    assert len(values(project, "metric = 'diversity' AND k = 10")) == 5
    assert select(project, "SELECT DISTINCT level FROM metrics WHERE view = 'min_value' ORDER BY 1") == [(4.5,), (5,)]
    assert any("leaks the future" in warning for warning in project.warnings())


def test_coat_compares_its_two_tests_and_aligns_with_the_random_one(tmp_path):
    rest = '[online]\ntest = "random"\n[evaluation]\nobjective = "aligned"\n'
    project = run(
        "coat", tmp_path, models("random", "popular", "item_knn", "ease") + models("pure_svd", factors=[2, 4, 8]), rest
    )
    (comparison,) = frame(project, "FROM test_comparison").to_dict("records")
    assert (comparison["first_test"], comparison["second_test"], comparison["pairs"]) == ("logged", "random", 21)
    assert "The random test's results" in " ".join(frame(project, "FROM verdict").sentence)
    assert select(project, "SELECT count(DISTINCT test) FROM metrics WHERE view = 'reweighted'") == [(2,)]


def test_taobao(tmp_path):
    project = run("taobao", tmp_path)
    counts = "SELECT sessions, sessions - no_view_sessions, queries, known_queries, targets FROM folds"
    assert select(project, "SELECT count(DISTINCT session_id) FROM events") == [(14_071,)]
    assert select(project, counts) == [(11_193, 10_578, 10_423, 681, 867)]
    assert select(project, "SELECT sum(targets) FROM misses WHERE k = 20") == [(867,)]


@pytest.mark.parametrize("recommenders", ["", models("popular")], ids=["rankers alone", "with lists"])
def test_kuairand(tmp_path, recommenders):
    project = run("kuairand", tmp_path, recommenders + '[[rankers]]\nfamily = ["click_rate", "logistic"]\n')
    assert select(project, "SELECT train_events, test_impressions FROM folds") == [(86_053, 86_955)]
    assert select(project, "SELECT DISTINCT queries, k FROM metrics WHERE metric = 'uauc'") == [(10_444, None)]
    uauc = values(project, "metric = 'uauc'")
    assert uauc["click_rate_ranker"] == pytest.approx(0.57351, abs=1e-4) and uauc["logistic_ranker"] >= 0.578
    sentences = dict(select(project, "SELECT topic, sentence FROM verdict"))
    assert "logistic_ranker leads" in sentences["rankers" if recommenders else "objective"]


def test_kuairec(tmp_path):
    project = run("kuairec", tmp_path, models("popular", "random"), until="metrics")
    assert select(project, "SELECT queries, targets FROM folds") == [(1411, 216_147)]
    assert project.require("folds").rows("_candidates") == 3272
    recall = values(project, "metric = 'recall' AND k = 100")
    assert recall["popular"] == pytest.approx(0.28892, abs=1e-4) and recall["random"] == pytest.approx(0.0306, abs=2e-3)
