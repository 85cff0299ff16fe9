"""What the figures mean, and what they cannot tell."""

import re
from collections.abc import Iterator

from recsys_pipeline.metrics.off_policy import IMPRESSION_VIEWS
from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.metrics.view_registry import VIEWS
from recsys_pipeline.report.blocks import Block, Folded, Text
from recsys_pipeline.report.results import Results

TERMS = {
    "baseline": ("The variant in production, which the others must beat.", "verdict.baseline, or else popular"),
    "lift": ("How much better a variant is than the baseline.", "its value / the baseline's value - 1"),
    "interval": (
        "The range that holds the true value 95 times in 100.",
        "from resampling users 2,000 times, the same for all variants",
    ),
    "objective": ("The one metric, k and view by which variants are ranked.", "evaluation.objective"),
    "validation": ("The test periods on which variants are chosen.", "each is a fold, trained on all that precedes it"),
    "holdout": (
        "A last test period, which only checks the choice.",
        "it confirms if the choice beats the baseline there",
    ),
    "known": ("A query is known if it has a target, and unknown otherwise.", "hit metrics average over known queries"),
    "detectable": (
        "The smallest true difference that this much data would find 4 times in 5.",
        "after Holm's correction for the number of variants",
    ),
    "guardrail": ("The worst change from the baseline that is accepted on a metric.", "verdict.guardrails"),
    "segment": (
        "A part of the users or items, fixed before the test.",
        "activity: new users have no training events, and heavy ones more than the median. repeat: targets that the "
        "user had before, against those explored. popularity: the head is the fifth of items with most events",
    ),
    "forecast": (
        "What a variant is expected to achieve online, from all the evidence.",
        "a Gaussian process in which variants with like metrics and like lists have like results",
    ),
    "debiasing": ("Counting popular items' targets only up to a cap.", "see coefficient"),
    "Spearman": ("How alike two orders are, from -1 to 1.", "the correlation of their ranks"),
    "Pareto front": ("The variants that no other beats on both of two metrics.", "verdict.pareto names them"),
    "coefficient": (
        "How hard debiasing caps an item's targets; lower is harder.",
        "cap = max(1, floor(Q3 + coefficient (Q3 - Q1))), with the quartiles of targets per item",
    ),
    "tau": ("How alike two orders are, from -1 (reversed) to 1 (the same).", "Kendall's tau-b"),
}
SPELLINGS = {name: name for name in [*METRICS, *TERMS]} | {"debiased": "debiasing", "unknown": "known"}
# Not inside a longer word, a study's key or a variant's id.
TERM = re.compile(rf"(?<![\w.=:-])({'|'.join(SPELLINGS)})s?(?![\w=:-]|\.\w)")


def anchor(term: str) -> str:
    return "term-" + term.replace(" ", "-")


def linked(text: str) -> Iterator[tuple[str, str]]:
    """A text in pieces, each with its anchor in the glossary or none. A term is linked where it first occurs."""
    done, seen = 0, set()
    for match in TERM.finditer(text):
        if (term := SPELLINGS[match[1]]) not in seen:
            yield from [(text[done : match.start()], ""), (match[0], anchor(term))]
            done = match.end()
            seen.add(term)
    yield text[done:], ""


def glossary(results: Results) -> Iterator[Block]:
    yield Text(
        "A query asks for a list, and its targets are the items that it went on to like. In the formulas it has n "
        "targets, h of them in the top k, and its j-th hit stands at rank rⱼ. u(i) of all U training users liked item "
        "i, and the catalogue has N items."
    )
    for name, metric in results.metrics.items():
        is_own = name not in METRICS  # no text links to those, and a term may have the same name
        direction = " Lower is better." if is_own and metric.lower_is_better else ""
        yield Folded(name, metric.sentence + direction, metric.formula, "" if is_own else anchor(name))
    yield from (Folded(term, *texts, anchor(term)) for term, texts in TERMS.items())
    yield Text("Views: ways of counting targets", "heading")
    yield from (Text(f"{name}: {view.sentence}", "note") for name, view in VIEWS.items())
    yield from (Text(f"{name}: {kind.sentence}", "note") for name, kind in IMPRESSION_VIEWS.items())
    yield Text("What offline figures cannot tell", "heading")
    yield Text(
        "Click-through rate, conversion, dwell time, retention, revenue and guardrails need live traffic, by an A/B "
        "test or by interleaving. This page says which variants deserve that traffic."
    )
