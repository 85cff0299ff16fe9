"""Simulations with a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau
from statsmodels.stats.multitest import multipletests

from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.significance import holm
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.bootstrap import PerUser, bootstrap
from recsys_pipeline.verdict.comparison import compare_tests
from recsys_pipeline.verdict.correlation import kendall_tau
from recsys_pipeline.verdict.leaderboard import SeedGroups, standings
from recsys_pipeline.verdict.tradeoffs import pareto
from recsys_pipeline.verdict.wording.sentences import winners_sentence


def groups(count):
    return SeedGroups([f"v{number}" for number in range(count)], [[number] for number in range(count)])


def test_holm_and_tau_agree_with_the_libraries():
    rng = np.random.default_rng(0)
    p_values = rng.random(150) ** 6
    np.testing.assert_allclose(holm(p_values), multipletests(p_values, method="holm")[1])
    first, second = rng.integers(0, 5, (2, 30))
    assert kendall_tau(first, second) == pytest.approx(kendalltau(first, second).statistic)


@pytest.mark.slow
def test_intervals_cover_93_to_97_percent():
    rng, covered = np.random.default_rng(0), []
    for seed in range(40):
        weights = rng.integers(1, 5, 400)  # a user's queries move together
        values = bootstrap(rng.beta(0.4, 2.4, (50, 400)) * weights, weights, seed)
        covered += list((values.low <= 0.4 / 2.8) & (values.high >= 0.4 / 2.8))
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0.0001, 0.05, 0.3])
def test_the_leaders_set_holds_the_best_of_150(spread):
    rng, held, sizes = np.random.default_rng(0), [], []
    truth = 0.5 - spread * np.linspace(0, 1, 150)
    for seed in range(100):
        hits = rng.random((150, 300)) < truth[:, None] * rng.uniform(0.2, 1.8, 300)
        board = standings(groups(150), bootstrap(hits, seed=seed, draws=500))
        held.append(not board.distinguishable[board.variant == "v0"].item())
        sizes.append((~board.distinguishable).sum())
    assert np.mean(held) >= 0.95
    assert spread < 0.3 or np.mean(sizes) < 90


def test_the_smallest_detectable_difference_is_found_four_times_in_five():
    rng = np.random.default_rng(0)
    size = bootstrap(rng.normal(0, 1, (50, 400))).detectable().mean()
    assert np.mean(bootstrap(rng.normal(size, 1, (1000, 400))).p_value <= 0.05) == pytest.approx(0.8, abs=0.04)


def test_seeds_are_averaged_and_must_agree():
    variants = [Variant.of("als", {"factors": factors, "seed": seed}) for factors in (8, 16) for seed in range(3)]
    noise = np.random.default_rng(0).normal(0, 0.01, (6, 500))
    for first, clear in (([0.9, 0.49, 0.49], False), ([0.6, 0.6, 0.49], True)):
        board = standings(SeedGroups.of(variants), bootstrap(np.array([*first, 0.5, 0.5, 0.5])[:, None] + noise))
        assert list(board.seeds) == [3, 3] and board.p_value[1] < 1e-6 and board.distinguishable[1] == clear


def test_the_pareto_front():
    points = {"a": (3, 1), "b": (2, 2), "c": (1, 2), "d": (1, 3)}
    rows = [
        (name, metric, 10, np.nan, own[at])
        for name, own in points.items()
        for at, metric in enumerate(["ndcg", "novelty"])
    ]
    found = pareto(
        pd.DataFrame(rows, columns=["variant", "metric", "k", "iqr_coef", "value"]),
        [METRICS["ndcg"], METRICS["novelty"]],
        Objective(),
    )
    assert list(found.on_front) == [True, True, False, True] and found.wins_at[0] == "full"


def two_tests(rng, first, second, users=400):
    ability = rng.normal(0, 0.1, users)
    return [
        PerUser(np.array(own)[:, None] + ability + rng.normal(0, 0.1, (len(own), users)), np.ones(users))
        for own in (first, second)
    ]


def test_a_planted_reversal_is_found_among_the_users_of_both_tests():
    first, second = two_tests(np.random.default_rng(0), [0.6, 0.55, 0.4], [0.45, 0.5, 0.25])
    second.weights[:100] = 0
    found = compare_tests(groups(3), first, second)
    assert found.changes[["significant", "reversal"]].values.tolist() == [[True, True], [False, False], [True, False]]
    assert (found.summary["users"], found.summary["tau"]) == (300, pytest.approx(1 / 3))


def test_false_gap_changes_stay_within_5_percent():
    rng, truth = np.random.default_rng(1), np.linspace(0.5, 0.6, 7)
    found = [compare_tests(groups(7), *two_tests(rng, truth, truth - 0.1, 150), seed).summary for seed in range(200)]
    assert np.mean([own["significant_changes"] > 0 for own in found]) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 200)


def test_another_winner_is_named_and_low_scorers_stay_out_of_tau():
    tests = two_tests(np.random.default_rng(0), [0.6, 0.55, 0.1], [0.45, 0.5, 0.1])
    row = compare_tests(groups(3), *tests, far_behind=["v2"]).summary | {
        "first_test": "logged",
        "second_test": "random",
    }
    assert row["tau"] == -1 and "picks v0, and the random test v1. On the random test that is more" in winners_sentence(
        row
    )
    assert "within the random test's noise" in winners_sentence(row | {"winners_differ": False})
