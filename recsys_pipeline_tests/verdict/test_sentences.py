"""The verdict's further sentences. Those of the decision itself are in test_decision.py."""

import numpy as np
import pandas as pd
import pytest

from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.alignment import StudyAlignment, align
from recsys_pipeline.verdict.bootstrap import PerUser
from recsys_pipeline.verdict.comparison import compare_tests
from recsys_pipeline.verdict.decision import decide
from recsys_pipeline.verdict.leaderboard import Measure, SeedGroups, rank_variants
from recsys_pipeline.verdict.wording import sentences
from recsys_pipeline.verdict.wording.next_test import forecast_sentence
from recsys_pipeline_tests.verdict.test_decision import AHEAD, BEHIND, evidence, online, said

NAMES = list("abcdef")


def aligned(**changes):
    """Recall and ndcg order six variants as the online results do, at one coefficient, and precision reverses them."""
    rising = np.linspace(0.5, 0.6, 6)
    offline = pd.concat(
        pd.DataFrame({"variant": NAMES, "metric": metric, "k": 10, "iqr_coef": coef, "value": values})
        for metric, coef, values in [("recall", 0, rising), ("ndcg", 0, rising), ("precision", np.nan, rising[::-1])]
    )
    summary = align(offline, online(100, 200, 300, 400, 500, 510, names=NAMES)).summary
    facts = {"source": "The online results", "test": "logged", "own_spearman": -1.0}
    return StudyAlignment(**summary.model_dump() | facts | changes)


def test_arms_of_several_experiments_are_not_called_variants():
    assert "order the 6 arms of 2 experiments" in " ".join(sentences.alignment_sentences(aligned(experiments=2)))


def test_an_alignment_is_said_with_its_ties_and_its_doubts():
    text = " ".join(sentences.alignment_sentences(aligned(unconverged=NAMES)))
    for words in (
        "@10, debiased at 0 (Spearman 1, Pearson",
        "Tied with it:",
        "Verdict: supported. 2 of 3 configurations order the 6 variants this well",
        "the mean Spearman is -1.00 on the full test, and 1.00 at this coefficient.",
        "on the right side of another 100% of the time.",
        "Online, e and f differ within noise.",
        "far below the best: a, b, c, d, e, and more.",
    ):
        assert words in text.replace("f and e", "e and f")
    assert "2 pairs of arms differ within noise, such as a and b." in sentences.noise_sentence(["ab", "cd"])


@pytest.mark.parametrize(
    ("changes", "in_use", "words"),
    [
        ({}, True, "which luck does not explain. That is the objective in use."),
        ({}, False, 'The objective in use has -1.00; objective = "aligned" would switch.'),
        ({"own_spearman": None, "verdict": "insufficient"}, False, "could be luck. The objective in use has none;"),
        ({"experiments": 2}, True, "The online results of 6 arms in 2 experiments agree best with"),
    ],
)
def test_the_evidence_for_the_objective(changes, in_use, words):
    assert words in sentences.evidence_sentence(aligned(**changes), Objective(), in_use)


@pytest.mark.parametrize(("view", "words"), [("direct", "rests on a reward model"), ("ips", "rests on propensities")])
def test_an_objective_of_impressions_says_what_it_rests_on(view, words):
    assert words in sentences.evidence_sentence(None, Objective.model_validate({"view": view}), False)


def test_two_tests_are_compared():
    row = {"first_test": "logged", "second_test": "random", "kind": "ranker", "tau": 0.5, "detectable": 0.0123}
    row |= {"significant_changes": 0, "pairs": 6, "reversals": 1, "first_winner": "a", "second_winner": "a"}
    assert "(tau) of 0.50. No change in a gap was detected; the smallest detectable is about 0.012." in (
        sentences.comparison_sentence(row)
    )
    changed = sentences.comparison_sentence(row | {"significant_changes": 2, "tau": None})
    assert changed.endswith("order the rankers; 2 of 6 gaps change, and 1 reverse.")
    assert sentences.winners_sentence(row) is None
    for differ, words in ((True, "that is more than noise"), (False, "within the random test's noise")):
        assert words in sentences.winners_sentence(row | {"second_winner": "b", "winners_differ": differ})


def test_rankers_repeats_and_the_forecasts_sources():
    board = pd.DataFrame({"variant": list("abc"), "value": 0.6, "distinguishable": [False, False, True]})
    assert "a leads by uauc, with 0.6. No difference from it was detected for 1 of the 2" in (
        sentences.rankers_sentence(board)
    )
    assert sentences.repeats_sentence(1, 3, {"old": (5, 10), "new": (0, 10)}).endswith(
        "removed 1 of 4 targets (25%) and 5 of the 10 items that old lists."
    )
    assert "rests on a and b. It is in the online metric's units." in forecast_sentence(["a", "b"], True)
    assert "Until a split test has results, it is relative." in forecast_sentence(["a"], False)


def test_without_a_study_the_cures_name_no_study_key():
    decision = decide(evidence(AHEAD), None, above_random=False)
    assert "split.folds" in said(decision) and "verdict.baseline" in said(decision)
    text = said(decision, in_study=False)
    assert "Test on more users" in text and "split." not in text and "verdict." not in text


def test_a_holdout_that_overturns_keep_makes_it_inconclusive():
    assert "Behaviour may have shifted" in said(decide(evidence(BEHIND), "v0", evidence(AHEAD)))


def test_no_sentence_contradicts_its_neighbour():
    turned = said(decide(evidence(AHEAD), "v0", evidence([0.5, 0.495, 0.3])))
    assert "On the validation data, v1 is ahead" in turned and "But its lift is -" in turned
    small = said(decide(evidence([0.5, 0.52], 20, 0.3), "v0", evidence([0.5, 0.7])))
    assert "clearly ahead of v0 there" in small and "a good sign" in small and "users with targets" not in small


def test_a_tie_picks_no_winner():
    groups, tied = SeedGroups(["a", "b"], [[0], [1]]), PerUser(np.ones((2, 9)), np.ones(9))
    found = compare_tests(groups, PerUser(np.ones((2, 9)) * [[1], [2]], np.ones(9)), tied).summary
    row = found | {"first_test": "logged", "second_test": "dense"}
    assert sentences.winners_sentence(row) == "The dense test picks no winner, since all its values tie."
    ranked = rank_variants(
        "recommender", Measure.of_lists(Objective(iqr_coef=0)), *[evidence([1, 1], noise=0)] * 2, None, 0
    )
    ((_, only),) = sentences.board_sentences(ranked.board, ranked.facts)
    assert only.startswith("All variants tie")
