"""The decision on simulated per-query values whose truth is known. benchmarks/error_rates.py runs more of them."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys_pipeline.experiments.arms import CREDIT, Progress, Summary, of_conversions, of_values
from recsys_pipeline.experiments.readout import read_out
from recsys_pipeline.metrics.chance import random_hits
from recsys_pipeline.metrics.engine import per_query
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.metrics.views import full_view
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.verdict.decision import DECISIONS, beats_random, decide
from recsys_pipeline.verdict.forecast import Forecast
from recsys_pipeline.verdict.leaderboard import Evidence, Measure, SeedGroups, rank_variants
from recsys_pipeline.verdict.lifts import compare_with, lift_table
from recsys_pipeline.verdict.online_decision import reconsider
from recsys_pipeline.verdict.query_values import QueryValues
from recsys_pipeline.verdict.segments import column_levels, segment_lifts
from recsys_pipeline.verdict.wording import advice
from recsys_pipeline.verdict.wording.online import readout_sentences
from recsys_pipeline.verdict.wording.sentences import board_sentences, evidence_sentence


def evidence(truth, users=400, noise=0.1, seed=0):
    """`v0` is the baseline."""
    rng = np.random.default_rng(seed)
    values = np.array(truth)[:, None] * rng.uniform(0.5, 1.5, users) + rng.normal(0, noise, (len(truth), users))
    groups = SeedGroups([f"v{at}" for at in range(len(truth))], [[at] for at in range(len(truth))])
    return Evidence(groups, {"fold": QueryValues(pa.array(map(str, range(users))), values, np.ones(users))})


def online(*conversions, names=("v0", "v1", "v2"), experiment="all", **changes):
    counts = {name: (10_000, count) for name, count in zip(names, conversions, strict=False)}
    return [replace(of_conversions(counts, experiment, final=True), **changes)]


def with_revenue(deviation):
    """v1 has more conversions, and a fifth less revenue."""
    (experiment,) = online(200, 300)
    for name, mean in (("v0", 2.5), ("v1", 2.0)):
        experiment.periods[0][name]["revenue"] = Summary(10_000, mean, deviation**2)
    return [experiment]


def live(days, *conversions, left=None):
    settings = {
        "final": False,
        "split": {"v0": 1, "v1": 1},
        "control": "v0",
        "progress": Progress(date(2024, 3, 4), days, left),
    }
    return online(*conversions, experiment="spring", **settings, **({} if conversions else {"periods": []}))


def interleaved(credit):
    arms = {"v0": {CREDIT: Summary(10_000, 0.02, 0)}, "v1": {CREDIT: Summary(10_000, credit, 0.05)}}
    return [replace(live(7)[0], periods=[arms], outcome=CREDIT)]


def after(experiments):
    return reconsider(decide(evidence(AHEAD), "v0"), read_out(experiments, "v0"), None)


def forecast(*values, tested=True):
    draws = np.array(values)[:, None] + np.random.default_rng(0).normal(0, 0.02, (len(values), 500))
    return Forecast([f"v{at}" for at in range(len(values))], np.array(values), draws, np.full(len(values), tested))


def said(decision, holdout="none", in_study=True):
    facts = rank_variants("recommender", Measure.of_lists(Objective()), *[evidence([1, 1], 5)] * 2, None, 0).facts
    facts = facts.model_copy(update={"holdout": holdout, "holdout_leader": "v0"})
    return " ".join(text for _, text in advice.decision_sentences(decision, facts, in_study=in_study))


AHEAD, LEVEL, BEHIND = [0.5, 0.6, 0.3], [0.5, 0.5, 0.3], [0.5, 0.4, 0.3]
CASES = {
    "ahead": (
        lambda: decide(evidence(AHEAD), "v0"),
        "A/B test v1 against v0. On the validation data, v1 is ahead of v0 by more",
    ),
    "no baseline": (lambda: decide(evidence(AHEAD), None), "There is no baseline, so there are no lifts."),
    "behind": (lambda: decide(evidence(BEHIND), "v0"), "every other variant is clearly behind it."),
    "no gain": (lambda: decide(evidence(LEVEL, 3000), "v0"), "5% would have shown. The best other variant is v1"),
    "guardrails": (lambda: decide(evidence(AHEAD), "v0", blocked=["v1"]), "nothing that stays within the guardrails"),
    "too little data": (lambda: decide(evidence(LEVEL, 20, 0.3), "v0"), "To detect a gain of 5% takes about"),
    "contradicted": (lambda: decide(evidence(AHEAD), "v0", evidence(BEHIND)), "v1 is clearly behind v0 there."),
    "tied": (lambda: decide(evidence([0, 0], noise=0), "v0", evidence([0, 0], noise=0)), "alone decides nothing"),
    "like random": (lambda: decide(evidence(AHEAD), "v0", above_random=False), "beats a random list."),
    "alone": (lambda: decide(evidence([0.5]), "v0"), "v0 is the only variant"),
    "won online": (
        lambda: reconsider(decide(evidence(AHEAD), "v0"), read_out(online(200, 210, 300), "v0"), None),
        "Ship v2: it has beaten v0 online by more than chance explains. Its lift is +50.0% (95% interval +25.7% to",
    ),
    "test again": (
        lambda: reconsider(decide(evidence(AHEAD), "v0"), read_out(online(200, 220), "v0"), forecast(1, 1.1, 0.5)),
        "clearly beaten it yet. The most promising variant is v1. Its lift is +10.0% (95%",
    ),
    "lost online": (
        lambda: reconsider(decide(evidence(AHEAD), "v0"), read_out(online(200, 120), "v0"), forecast(1, 0.6, 0.5)),
        "Keep v0, and stop testing",
    ),
    "lost on another": (lambda: after(with_revenue(18)), "Do not ship v1 as it is"),
    "needs deviation": (lambda: after(with_revenue(np.nan)), "Add that outcome's standard deviation"),
    "changed": (lambda: after(online(200, 300, changed={"v1"})), "it has changed since, so it cannot ship"),
    "invalid": (lambda: after(online(200, 300, split={"v0": 9, "v1": 1})), "the latest A/B test is invalid"),
    "needs split": (lambda: after([of_conversions({"v0": (50_000, 9), "v1": (44_000, 900)})]), "online.split"),
    "planned": (lambda: after(live(0)), "Start experiment spring"),
    "running": (lambda: after(live(7, 200, 220)), "Wait: experiment spring has not yet shown"),
    "preferred": (lambda: after(interleaved(0.03)), "Confirm v1 in a split test against v0: users preferred it"),
    "evidence disagrees": (
        lambda: reconsider(decide(evidence(AHEAD), "v0"), None, forecast(1, 0.6, 0.5, tested=False)),
        "the forecast backs only v0",
    ),
}


@pytest.mark.parametrize("reason", DECISIONS)
def test_each_decision_is_reached_and_said(reason):
    make, words = CASES[reason]
    decision = make()
    assert decision.reason == reason and words in said(decision) and "confirms" not in said(decision)


def test_the_holdouts_outcomes_and_its_lift():
    confirmed = decide(evidence(AHEAD), "v0", evidence([0.5, 0.55, 0.9]))
    assert "confirms it: v1 beats v0 there too" in said(confirmed) and "on the holdout, which" in said(confirmed)
    assert confirmed.lift == pytest.approx(0.1, abs=0.03) and confirmed.decision == "test"
    assert "does not contradict this: no difference" in said(decide(evidence(AHEAD), "v0", evidence(LEVEL)))
    assert "v1 is clearly ahead of v0 there" in said(decide(evidence(BEHIND), "v0", evidence(AHEAD)))
    assert "v0 is clearly ahead of v1 there" in said(decide(evidence(AHEAD), None, evidence(BEHIND)))
    assert "no variant is clearly ahead of v1" in said(decide(evidence(AHEAD), None, evidence(AHEAD)))
    alone = decide(evidence(AHEAD), "v0").model_copy(update={"is_named": False})
    for state, words in {"none": "There is no holdout", "sealed": "is sealed", "missing": "has no results"}.items():
        assert words in said(alone, state)
    assert "picked as the best of 2" in said(alone) and "The baseline is v0 by default." in said(alone)


def test_a_baseline_of_zero_has_no_lift_and_can_still_be_beaten():
    decision = decide(evidence([0, 0.5], noise=0), "v0")
    assert (decision.decision, decision.lift) == ("test", None) and "v0 scores 0" in said(decision)
    few = evidence([0, 0.5], noise=0)
    few.folds["fold"].numerators[0, 0] = 1
    assert "or more) on the validation data" in said(decide(few, "v0"))


@pytest.mark.slow
def test_among_150_that_are_no_better_false_findings_are_rare_and_the_quoted_lift_is_not_flattered():
    tests, findings, covered, plainly_covered = [], [], [], []
    for seed in range(40):
        values = evidence([0.5] * 150, 120, seed=seed)
        decision = decide(values, "v0")
        shown = values.only(["v0", decision.challenger])
        thirds = [
            ("third", str(at), Evidence(shown.groups, {"fold": shown.folds["fold"].where(np.arange(120) % 3 == at)}))
            for at in range(3)
        ]
        tests.append(decision.decision == "test")
        findings.append((segment_lifts(thirds, "v0", 149).finding != "none").any())
        covered.append(decision.quoted.low <= 0 <= decision.quoted.high)
        plainly_covered.append(compare_with("v0", shown).set_index("variant").low[decision.challenger] <= 0)
    assert np.mean(tests) <= 0.05 and np.mean(findings) <= 0.05
    assert np.mean(covered) >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 40) and np.mean(plainly_covered) < 0.75


def test_a_planted_loss_in_one_segment_is_found():
    values, is_new = evidence([0.5, 0.6]), np.arange(400) < 100
    part = values.folds["fold"]
    part.numerators[1, is_new] -= 0.3
    halves = [
        ("age", name, Evidence(values.groups, {"f": part.where(mask)}))
        for name, mask in (("new", is_new), ("old", ~is_new))
    ]
    overall = compare_with("v0", values).assign(metric="ndcg", k=10)
    lifts = lift_table(["v1", "v0"], overall, segment_lifts(halves, "v0", 1).assign(metric="ndcg", k=10))
    ahead, behind = advice.segment_sentences(lifts, "v1")
    assert "ahead of v0 for age = old (+" in ahead and "behind v0 for age = new (-" in behind
    assert "In none of 2 segments" in next(advice.segment_sentences(lifts.assign(finding="none"), "v1"))


def test_a_column_of_many_numbers_is_cut_into_quarters():
    ids = pa.array(map(str, range(40)))
    assert list(column_levels(ids, pa.chunked_array([ids]))) == ["0 to 9", "10 to 19", "20 to 29", "30 to 39"]


def test_guardrails_are_floors_and_for_popularity_a_ceiling():
    rows = [("a", "coverage", -0.3, -0.4, -0.2), ("b", "coverage", -0.05, -0.12, 0), ("b", "popularity", 0.3, 0.2, 0.4)]
    lifts = pd.DataFrame(
        [*rows, ("b", "serendipity", *[np.nan] * 3)], columns=["variant", "metric", "lift", "low", "high"]
    )
    limits = {"coverage": -0.1, "popularity": 0.1, "serendipity": -0.1}
    text = " ".join(
        advice.guardrail_sentences(
            lifts.assign(segment="all", baseline="v0", baseline_value=1.0, value=1 + lifts.lift), limits, "b"
        )
    )
    assert "1 of 2 variants are ruled out by the guardrail on coverage (-10%). The best of them is a" in text
    assert "watch it in the test" in text and "ruled out by the guardrail on popularity" in text and "no effect" in text


def test_random_hits_score_as_random_lists_do():
    rng = np.random.default_rng(0)
    ids = pa.array(map(str, range(3000)))
    targets = Targets.from_codes(ids, ids[:30], np.repeat(np.arange(3000), 4), rng.integers(0, 30, 12_000))
    shuffled = targets.hits(rng.permuted(np.tile(np.arange(30, dtype=np.int32), (3000, 1)), axis=1))
    found = per_query(targets, [shuffled, *random_hits(targets, np.full(3000, 30), 5)], full_view(targets), "ndcg", 5)
    assert found.numerators[1:].mean() == pytest.approx(found.numerators[0].mean(), rel=0.06)
    floor = QueryValues(ids, found.numerators[1:].mean(axis=0, keepdims=True), found.weights)
    for gain in (0, 0.03):
        values = Evidence(
            SeedGroups(["v0"], [[0]]), {"fold": QueryValues(ids, found.numerators[:1] + gain, found.weights)}
        )
        assert beats_random(values, [floor]) == bool(gain)


@pytest.mark.parametrize(
    ("results", "baseline", "words"),
    [
        (online(200, 300), "v0", "v1 won the A/B test: it has a lift of +50.0% (95% interval"),
        (
            online(300, 200, experiment="may"),
            "v0",
            "v0 won experiment may: the best other arm, v1, has a lift of -33.3%",
        ),
        (online(200, 210), "v0", "No arm clearly won"),
        (live(0), "v0", "Experiment spring has not begun: it starts on 2024-03-04"),
        (live(7, 200, 300), "v0", "after 7 days: ship v1."),
        (live(7, 200, 240), "v0", "after 7 days: wait about 11 more days, in which a lift of 20% would show."),
        (live(7, 200, 240, left=7), "v0", "That is beyond its `end`."),
        (live(7, 200, 200), "v0", "after 7 days: wait until day 14"),
        (live(14, 200, 200), "v0", "after 14 days: stop. A lift of 5% would take about"),
        (live(7, 300, 200), "v0", "stop. No arm can still gain 5%."),
        (live(14, 200, 240, left=0), "v0", "stop. It has ended without a winner."),
        (interleaved(0.03), "v0", "stop, and confirm its winner in a split test"),
        (online(0, 300), "v0", "v1 won the A/B test: it has no relative lift over v0, which scores 0."),
        (online(200, 300, 100), None, "v1 won the A/B test: it has a lift of +50.0%"),
        (online(200, 300), "v9", "No experiment has the baseline as an arm"),
        ([of_values({"v0": 2, "v1": 3})], "v0", "Only `users` with `conversions` or a `deviation` can show"),
    ],
)
def test_who_won(results, baseline, words):
    assert words in " ".join(readout_sentences(read_out(results, baseline)))


@pytest.mark.parametrize(
    ("truth", "full", "words"),
    [
        (AHEAD, AHEAD, ["ahead of every other", "the same winner"]),
        ([0.51, 0.5, 0.5], [0, 0, 1], ["No difference", "winner: v2"]),
    ],
)
def test_the_statistics_are_said(truth, full, words):
    both = Evidence(evidence(truth).groups, {fold: evidence(truth).folds["fold"] for fold in "ab"})
    ranked = rank_variants("recommender", Measure.of_lists(Objective(iqr_coef=0)), both, evidence(full), None, 0)
    ranked.facts.missing_folds = ["c"]
    text = " ".join(sentence for _, sentence in board_sentences(ranked.board, ranked.facts))
    assert all(part in text for part in [*words, "only 2 of 3 validation folds", "of 2 validation folds."])
    assert "never been checked" in evidence_sentence(None, Objective(), in_use=False)
