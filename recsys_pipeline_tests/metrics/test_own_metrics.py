"""Users' own metrics through `evaluate`: their values by brute force, and all the ways in which one can fail."""

import sys
from io import StringIO
from itertools import product

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from recsys_pipeline import GainMetric, UserError, evaluate
from recsys_pipeline.cli.main import app

RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame({"item_id": range(12), "margin": RNG.integers(-2, 30, 12) / 2, "adult": np.arange(12) == 11})
TEST = pd.DataFrame({"user_id": np.repeat(range(80), 4), "item_id": RNG.geometric(0.25, 320) % 11}).drop_duplicates()
TEST["value"] = RNG.integers(1, 6, len(TEST))
# Five users are unknown, five have no list, and some lists are short.
LISTS = {
    name: {user: list(RNG.permutation(items)[: 2 + user % 5]) for user in range(5, 85)}
    for name, items in (("old", 11), ("new", 12))
}
FRAMES = {name: pd.DataFrame({"user_id": by.keys(), "item_id": by.values()}) for name, by in LISTS.items()}


class Margin(GainMetric):
    """Stars times <b>margin</b>.

    Not for the glossary.
    """

    def gain(self, items):
        return (items.margin * items["value"]).sort_values()

    def discount(self, rank):
        return 1 / rank


class Shown(GainMetric):
    counts = "listed"
    discount = Margin.discount

    def gain(self, items):
        return items.margin


class Adult(GainMetric):
    counts, lower_is_better = "listed", True

    def gain(self, items):
        return items.adult


class Custom(GainMetric):
    def __init__(self, gain, **attributes):
        vars(self).update(attributes, gain=gain)

    def gain(self, items): ...


def scored(metrics, items=ITEMS):
    return evaluate(FRAMES, TEST, items=items, k=[2, 5], iqr_coefs=[-0.5], min_values=[3], metrics=metrics)


def value_of(result, metric, view, k):
    return result.metrics.query("variant == 'new' and metric == @metric and view == @view and k == @k").value.item()


def by_brute_force(chances, k):
    """Over every subset of each query's targets that could survive."""
    earned = counted = 0.0
    for user, rows in TEST.assign(chance=np.asarray(chances, float)).groupby("user_id"):
        top, targets = LISTS["new"].get(user, [])[:k], list(rows.itertuples())
        for alive in filter(any, product([False, True], repeat=len(targets))):
            chance = np.prod([one.chance if kept else 1 - one.chance for one, kept in zip(targets, alive, strict=True)])
            hits = [one for one, kept in zip(targets, alive, strict=True) if kept and one.item_id in top]
            earned += chance * sum(ITEMS.margin[h.item_id] * h.value / (top.index(h.item_id) + 1) for h in hits)
            counted += chance
    return earned / counted


@pytest.mark.parametrize("k", [2, 5])
def test_values_agree_with_a_brute_force_in_every_view(k):
    result = scored([Margin, Shown()])
    debiased = result.debiased_test(-0.5).astype({"query_id": int, "item_id": int})
    debiased = TEST.merge(debiased, left_on=["user_id", "item_id"], right_on=["query_id", "item_id"])
    assert debiased.weight.min() < 0.5 and not debiased.kept.all()
    views = {"full": np.ones(len(TEST)), "iqr": debiased.weight, "iqr_sampled": debiased.kept}
    for view, chances in (views | {"min_value": TEST.value >= 3}).items():
        assert value_of(result, "margin", view, k) == pytest.approx(by_brute_force(chances, k), rel=1e-12), view
    rows = result.per_query("margin", k, -0.5).query("variant == 'new'")
    assert np.average(rows.value, weights=rows.weight) == pytest.approx(by_brute_force(debiased.weight, k))
    tops = [items[:k] for items in LISTS["new"].values()]
    means = [np.average(ITEMS.margin[top], weights=1 / np.arange(1, len(top) + 1)) for top in tops]
    assert value_of(result, "shown", "full", k) == pytest.approx(np.mean(means))


def test_it_ranks_with_intervals_and_guards():
    result = scored({"margin": Margin, "adult": Adult, "cost": Custom(lambda i: i.adult, lower_is_better=True)})
    board = result.leaderboard("old", {"metric": "margin", "k": 5}).set_index("variant")
    assert board.low["new"] < board.value["new"] == pytest.approx(value_of(result, "margin", "full", 5))
    assert "1 of 1 variants are ruled out by the guardrail on adult" in str(
        result.verdict("old", guardrails={"adult": 1})
    )
    assert "old stays within the guardrail on adult" in str(result.verdict("new", guardrails={"adult": 0}))
    assert any("cost gives everything a gain of 0" in warning for warning in result.warnings)
    for name, why in (("adult", "counts listed items"), ("cost", "lower is better"), ("margins", "mean 'margin'")):
        with pytest.raises(UserError, match=why):
            result.leaderboard("old", {"metric": name})


def test_a_baseline_below_zero_has_no_lifts_and_so_no_verdict():
    result = scored(Custom(lambda items: -items["value"]))
    for arguments in ({"objective": {"metric": "custom"}}, {"guardrails": {"custom": -0.1}}):
        with pytest.raises(UserError, match=r"the baseline old scores -[\d.]+ by custom"):
            result.verdict("old", **arguments)


FAILURES = {
    "raised ZeroDivisionError": Custom(lambda items: 1 / 0),
    "called sys.exit": Custom(lambda items: sys.exit()),
    "NaN or infinity for 1 of 11 items, such as '3'": Custom(lambda items: items.margin.mask(items.item_id == "3")),
    "NaN or infinity for 11 of": Custom(lambda items: items.margin * np.inf),
    "NaN or infinity for 11": Custom(lambda items: np.ma.masked_all(len(items))),
    "gave a single value": Custom(lambda items: items.margin.sum()),
    "gave nothing": Custom(lambda items: None),
    r"gave the shape \(\d+, 1\)": Custom(lambda items: items[["margin"]]),
    "which is no number": Custom(lambda items: items.item_id),
    "no column 'cost' among item_id, margin, adult, value": Custom(lambda items: items["cost"]),
    "no column 'title'": Custom(lambda items: items.title),
    "raised KeyError": Custom(lambda items: {}["cost"]),
    r"discount\(\) must give finite": Custom(lambda items: items.margin, discount=lambda rank: 2 - rank),
    "its constructor raised TypeError": Custom,
}


@pytest.mark.parametrize("reason", FAILURES)
def test_a_metric_fails_alone_and_no_verdict_ignores_that(reason):
    result = scored([FAILURES[reason], Margin])
    assert {"margin", "ndcg"} <= set(result.metrics.metric) and "custom" not in set(result.metrics.metric)
    assert result.warnings[0].startswith("The metric custom failed") and len(result.leaderboard("old")) == 2
    for arguments in ({"objective": {"metric": "custom"}}, {"guardrails": {"custom": -0.1}}):
        with pytest.raises(UserError, match=f"custom failed: .*{reason}"):
            result.verdict("old", **arguments)


def test_what_one_metric_does_to_its_table_does_not_reach_the_next():
    def clearing(items):
        items["margin"] = 0.0
        return items.margin

    both = scored([Custom(clearing, counts="listed"), Shown])
    assert value_of(both, "shown", "full", 5) == value_of(scored(Shown), "shown", "full", 5) > 0


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ([type("Recall", (Margin,), {})], "a built-in metric is named 'recall' already"),
        ([Margin, Margin()], "two metrics are named 'margin'"),
        ({"a'; --": Margin}, "cannot be named"),
        (["ndcg"], "Built-in metrics are always computed"),
        (["absent:Margin"], "cannot import 'absent:Margin'"),
        ([len], "must be a subclass"),
        ([GainMetric], "with `gain`"),
        ([Custom(len, counts="hit")], 'counts must be "hits" or "listed"'),
        ([type("Mine", (Margin,), {"name": "profit"})], "`name` has no effect"),
    ],
)
def test_mistakes_are_named(metrics, message):
    with pytest.raises(UserError, match=message):
        scored(metrics)


def test_the_command_reads_any_column_of_the_item_file_and_keeps_stdout_clean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "from recsys_pipeline import GainMetric\nclass Shown(GainMetric):\n counts = 'listed'\n"
    (tmp_path / "cli_metrics.py").write_text(
        source + " def gain(self, items):\n  print(1)\n  return items.margin + items.adult"
    )
    pd.concat(rows.assign(variant=name) for name, rows in FRAMES.items()).to_parquet("lists.parquet")
    TEST.to_csv("test.csv", index=False)
    pd.concat([ITEMS.assign(margin=99)[:1], ITEMS, ITEMS[:1]])[::-1].to_csv("items.csv", index=False)
    command = "evaluate --recommendations lists.parquet --test test.csv --items items.csv --metric cli_metrics:Shown"
    rows = pd.read_csv(StringIO(CliRunner().invoke(app, command, catch_exceptions=False).stdout))
    expected = np.mean([(ITEMS.margin + ITEMS.adult)[items[:3]].mean() for items in LISTS["new"].values()])
    assert rows.query("variant == 'new' and metric == 'shown' and k == 3").value.item() == pytest.approx(expected)
    judged = CliRunner().invoke(app, f"{command} --baseline old --objective recall@3 --guardrail shown=9")
    assert "recall@3, full test" in judged.stderr and "ruled out by the guardrail on shown" in judged.stderr


@pytest.mark.slow
def test_the_report_explains_it_as_text(tmp_path):
    page = scored([Margin, Adult]).report(tmp_path / "report.html", "old", {"metric": "margin"}).read_text("utf-8")
    assert "<b>margin</b> Stars times &lt;b&gt;margin&lt;/b&gt;.</summary>" in page
    assert "A metric of your own. Lower is better." in page and "adult@5" in page
