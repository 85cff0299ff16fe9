import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from recsys_pipeline.api.readout import experiments_in_file
from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.arms import of_values
from recsys_pipeline.pipeline.results.trials import trial_counts
from recsys_pipeline.verdict.alignment import align, normal_p_value, permutation_p_value, stand_in_p_value
from recsys_pipeline.verdict.choosing import Arms
from recsys_pipeline.verdict.correlation import correlations
from recsys_pipeline.verdict.offline_file import read_offline
from recsys_pipeline_tests.support import build, models, planted_log, recsys, select, write_study

REFERENCE = Path(__file__).parent / "reference"


def offline_of(**metrics):
    rows = [(f"v{at}", name, 3, np.nan, value) for name, values in metrics.items() for at, value in enumerate(values)]
    return pd.DataFrame(rows, columns=["variant", "metric", "k", "iqr_coef", "value"])


def online_of(values, experiment="all", first=0):
    return [of_values({f"v{at}": value for at, value in enumerate(values, first)}, experiment)]


def read_online(path):
    return experiments_in_file(path).experiments


def test_the_reference_case():
    result = recsys("align", "--offline", REFERENCE / "offline.csv", "--online", REFERENCE / "online.csv", "--json")
    found = json.loads(result.stdout)
    assert [found[key] for key in ("metric", "k", "iqr_coef", "verdict")] == ["pauc", 3, -0.25, "insufficient"]
    assert [found[key] for key in ("spearman", "pearson", "p_value")] == pytest.approx([1, 0.9646, 20 / 24], abs=1e-4)
    assert (found["best_configurations"], found["configurations"]) == (13, 50)


@pytest.mark.slow
@pytest.mark.parametrize("shared", [0, 0.95])
@pytest.mark.parametrize("variants", [6, 12])
def test_noise_is_supported_at_most_5_percent_of_the_time(shared, variants):
    rng, runs = np.random.default_rng(0), 300
    p_values = [
        permutation_p_value(
            shared * rng.normal(size=variants) + (1 - shared) * rng.normal(size=(30, variants)),
            rng.normal(size=variants),
            np.zeros(variants, int),
        )
        for _ in range(runs)
    ]
    assert np.mean(np.array(p_values) <= 0.05) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / runs)


@pytest.mark.slow
def test_a_stand_in_tests_shared_noise_is_not_supported_and_its_signal_is():
    rng, tenths = np.random.default_rng(0), np.arange(30) // 10
    values = rng.normal(size=(12, 3))[:, tenths] + rng.normal(0, 0.2, (12, 30))

    def noise(draws):
        return rng.normal(size=(3, draws))[tenths] + rng.normal(0, 0.2, (30, draws))

    runs = noise(100).T
    assert np.mean([stand_in_p_value(values, results, noise(200)) <= 0.05 for results in runs]) <= 0.05
    assert np.mean([permutation_p_value(values, results, np.zeros(30, int)) <= 0.05 for results in runs[:10]]) > 0.5
    assert stand_in_p_value(values, 30 * values[0] + runs[0], noise(200)) <= 0.05


def test_experiments_are_compared_within_each():
    offline = offline_of(ndcg=[1, 2, 3, 4, 1, 2, 3, 4], mrr=[2, 1, 4, 3, 6, 5, 8, 7], dcg=[1] * 8)
    found = align(offline, online_of([1, 2, 3, 4], "a") + online_of([11, 12, 13, 14], "b", 4)).summary.model_dump()
    assert (found["metric"], found["spearman"], found["verdict"]) == ("ndcg", 1, "supported")
    assert found["p_value"] == pytest.approx(2 / 24**2) and found["held_out_agreement"] == 1


def test_prediction_prefers_the_objective_whose_winner_resembles_the_best_arms():
    """Both metrics order the arms perfectly. Only `mrr` has a winner with unpopular lists, which did well online."""
    offline = offline_of(ndcg=[1, 2, 3, 4, 5, 4.5], mrr=[1, 2, 3.5, 4, 4.5, 5], popularity=[8, 6, 4, 2, 9, 1])
    chosen = [
        align(offline, online_of([1, 2, 3, 4]), method).summary.model_dump()["metric"]
        for method in ("ranks", "predicted")
    ]
    assert chosen == ["ndcg", "mrr"]


def test_unconverged_variants_are_left_out_and_listed():
    found = align(offline_of(precision=[0.1, 0.7, 0.8, 0.9]), online_of([9, 1, 2, 3])).summary.model_dump()
    assert (found["unconverged"], found["spearman"]) == (["v0"], 1)


def test_conversions_within_noise_are_flagged_and_a_wrong_name_is_an_error(tmp_path):
    path, offline = tmp_path / "online.csv", read_offline(str(REFERENCE / "offline.csv"))
    path.write_text("variant,users,conversions\nmodel_a,10000,100\nmodel_b,10000,105\nmodel_c,10000,200\n")
    assert align(offline, read_online(str(path))).summary.model_dump()["within_noise"] == [["model_a", "model_b"]]
    path.write_text("variant,value\nmodel_a,1\nmodle_b,2\n")
    with pytest.raises(UserError, match=r"'modle_b' has an online result.*Did you mean 'model_b'"):
        align(offline, read_online(str(path)))


@pytest.mark.slow
def test_a_study_ranks_by_the_aligned_objective_and_new_results_refit_nothing(tmp_path):
    rest = '[online]\npath = "online.csv"\n[evaluation]\nobjective = "aligned"\n[verdict]\nconverged_share = 0\n'
    study = write_study(tmp_path, planted_log(), rest=rest + models("random", "popular", "item_knn"))
    with pytest.raises(UserError, match=r"online\.csv: no such file"):
        build(study)
    (tmp_path / "online.csv").write_text("variant,value\nrandom,2\npopular,1\nitem_knn,9\n")
    project = build(study, "verdict")
    chosen = project.require("leaderboard").details["objective"]
    assert select(project, "SELECT metric, k, iqr_coef FROM alignment") == [
        (chosen["metric"], chosen["k"], chosen["iqr_coef"])
    ]
    assert trial_counts(project)["fitted"] == 0
    assert "could be luck" in select(project, "SELECT sentence FROM verdict WHERE topic = 'evidence'")[0][0]


def test_many_arms_get_the_p_value_that_reorderings_give():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(150), 3)
    offline = rng.standard_normal((6, 50)) + rng.standard_normal(50)
    offline = np.vstack([offline, 2 * offline[0], np.ones(50)])  # one in the same order, and one in none
    columns = np.concatenate([rng.choice(50, 3, replace=False) for _ in range(150)])
    values = offline[:, columns]
    results = 0.04 * values[0] + rng.standard_normal(450)
    best = np.nanmax(correlations(offline, results, groups, ranked=True, columns=columns))
    normal = normal_p_value(Arms(pd.DataFrame(), offline, offline[:0], columns, results, groups), best)
    assert 0.02 < normal < 0.9 and normal == pytest.approx(permutation_p_value(values, results, groups), abs=0.025)


def test_spearman_within_many_groups_is_the_mean_of_each_groups_own(monkeypatch):
    monkeypatch.setattr("recsys_pipeline.verdict.correlation.CELLS_AT_ONCE", 50)
    rng, sizes = np.random.default_rng(0), np.array([5] * 20 + [7, 30])
    groups = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows, other = rng.integers(6, size=(3, len(groups))).astype(float), rng.random(len(groups))  # with ties
    own = [[spearmanr(row[groups == at], other[groups == at])[0] for at in range(len(sizes))] for row in rows]
    assert correlations(rows, other, groups, ranked=True) == pytest.approx(np.average(own, 1, sizes - 1))
