"""The decision, the lifts behind it, and for whom they hold."""

from collections.abc import Iterator

import pandas as pd

from recsys_pipeline.report.blocks import Block, Switch, Text, table
from recsys_pipeline.report.charts import lift_chart
from recsys_pipeline.report.results import Results
from recsys_pipeline.verdict.advice import OPENING

CHARTED = 10
ELSEWHERE = ("segments", "guardrails", "online", "plan", "visitors", "forecast")  # topics with a section of their own
LIFT_COLUMNS = ("value", "baseline_value", "lift", "low", "high", "queries", "finding")
PERCENTS = ("lift", "low", "high")


def decision(results: Results) -> Iterator[Block]:
    yield from (Text(sentence, "lead") for sentence in results.sentences("choice"))
    yield from (Text(sentence, "opening") for sentence in results.sentences(*OPENING[1:]))
    if len(rows := _overall(results)):
        shown = rows[(rows.variant != rows.baseline) & rows.lift.notna()]
        featured = shown.variant.isin([*results.shortlist, results.decision.challenger])
        if len(shown := shown[featured | (shown.value.rank(ascending=False, method="first") <= CHARTED)]):
            flattered = " The best of many is flattered here, so the lift above is the one to quote."
            caption = f"Lift over {results.decision.baseline} by {results.facts.measure}, with its 95% interval."
            yield lift_chart(shown, "variant", caption + (flattered if len(rows) > 2 else ""))
    for warning in results.warnings:
        yield Text(warning, "warning")
    yield Text("The statistics", "heading")
    sentences = results["verdict"]
    yield from map(Text, sentences.sentence[~sentences.topic.isin([*OPENING, *ELSEWHERE])])
    if len(power := results["power"]):
        yield Text("What the holdout can detect", "heading")
        yield table(power)
    if len(log := results["seal_log"]):
        yield Text("The seal", "heading")
        yield table(log)


def segments(results: Results) -> Iterator[Block]:
    lifts = results["lifts"]
    if not len(lifts) or not len(rows := lifts[(lifts.segment != "all") & (lifts.variant != lifts.baseline)]):
        return
    yield from map(Text, results.sentences("segments"))
    names = sorted(rows.variant.unique(), key=lambda name: name != results.decision.challenger)
    yield Switch("Variant", {name: list(_by_segment(rows[rows.variant == name])) for name in names})


def guardrails(results: Results) -> Iterator[Block]:
    lifts = results["lifts"]
    if not len(lifts):
        return
    yield from map(Text, results.sentences("guardrails"))
    rows = lifts[(lifts.segment == "all") & (lifts.variant != lifts.baseline)]
    rows = rows[(rows.metric != lifts.metric[0]) | rows.metric.isin(results.settings.guardrails)]
    if len(rows):
        rows = rows.assign(ruled_out=rows.variant.isin(results.decision.blocked))
        columns = ("variant", *LIFT_COLUMNS[:-2], "ruled_out")
        panels = {name: [table(part, *columns, percents=PERCENTS)] for name, part in rows.groupby("metric", sort=False)}
        yield Switch("Lift in", panels)


def _overall(results: Results) -> pd.DataFrame:
    """By the objective, whose rows come first."""
    lifts = results["lifts"]
    return lifts[(lifts.segment == "all") & (lifts.metric == lifts.metric[0])] if len(lifts) else lifts


def _by_segment(rows: pd.DataFrame) -> Iterator[Block]:
    rows = rows.assign(part=rows.segment + ": " + rows.level)
    if rows.lift.notna().any():
        caption = f"The lift of {rows.variant.iloc[0]} in each segment. A colour marks a finding that holds after "
        yield lift_chart(rows[rows.lift.notna()], "part", caption + "allowing for all that were looked at.")
    yield table(rows, "segment", "level", *LIFT_COLUMNS, percents=PERCENTS)
