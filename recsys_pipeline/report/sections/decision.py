"""The decision, the lifts behind it, and for whom they hold."""

from collections.abc import Iterator

import pandas as pd

from recsys_pipeline.privacy import without_cells
from recsys_pipeline.report.blocks import Block, Lines, Switch, Text, table
from recsys_pipeline.report.charts import lift_chart
from recsys_pipeline.report.results import Results
from recsys_pipeline.verdict.wording.advice import segment_sentences

CHARTED = 10
ELSEWHERE = ("segments", "guardrails", "online", "plan", "visitors", "paste", "block", "forecast")  # in other sections
LIFT_COLUMNS = ("value", "baseline_value", "lift", "low", "high", "queries", "finding")
PERCENTS = ("lift", "low", "high")


def decision(results: Results) -> Iterator[Block]:
    brief, count = results.brief, len(results.warnings)
    has_plan = results.decision.decision == "test" and results.sentences("plan")
    lines = [
        *brief.lines(),
        ("Since last time", results.change),
        ("Next", f"{brief.step} {'The section Next test has the plan.' if has_plan else ''}".strip()),
        ("Warnings", f"The run gave {count}, below the chart." if count else ""),
    ]
    yield Text(brief.action, "lead")
    yield Lines([(heading, text) for heading, text in lines if text])
    if len(rows := _overall(results)):
        shown = rows[(rows.variant != rows.baseline) & rows.lift.notna()]
        featured = shown.variant.isin([*results.roles, *results.shortlist, results.decision.challenger])
        if len(shown := shown[featured | (shown.value.rank(ascending=False, method="first") <= CHARTED)]):
            flattered = " The best of many is flattered here, so the gain above is the one to quote."
            caption = f"Offline lift on the validation data, by {results.facts.measure}, with its 95% interval."
            yield lift_chart(shown, "variant", caption + (flattered if len(rows) > 2 else ""))
    for warning in results.warnings:
        yield Text(without_cells(warning), "warning")


def changes(results: Results) -> Iterator[Block]:
    if len(rows := results["decisions"]) > 1:
        yield Text("Each time that the verdict changed, the latest first. Times are in UTC.")
        rows = rows[::-1].assign(time=rows.time.dt.tz_convert("UTC").dt.strftime("%Y-%m-%d %H:%M"))
        yield table(rows, "time", "sentence", "lift", "cause", percents=("lift",), sentence="verdict")


def statistics(results: Results) -> Iterator[Block]:
    sentences = results["verdict"]
    yield from map(Text, sentences.sentence[~sentences.topic.isin(["choice", *ELSEWHERE])])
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
    yield Text(f"Offline: these lifts are on past data, by {results.facts.measure}. None is an A/B result.")
    names = sorted(rows.variant.unique(), key=lambda name: name != results.decision.challenger)
    if (chosen := results.decision.challenger) and chosen not in names:
        yield Text(f"Only the best by that metric have segments, and {chosen} is not among them.")
    yield Switch("Variant", {name: list(_by_segment(rows[rows.variant == name])) for name in names})


def guardrails(results: Results) -> Iterator[Block]:
    def is_other(variants: pd.Series) -> pd.Series:
        return ~variants.isin(results.roles)

    lifts = results["lifts"]
    if not len(lifts):
        return
    yield from map(Text, results.sentences("guardrails"))
    rows = lifts[(lifts.segment == "all") & (lifts.variant != lifts.baseline)]
    rows = rows[(rows.metric != lifts.metric[0]) | rows.metric.isin(results.settings.guardrails)]
    if len(rows):
        rows = rows.assign(ruled_out=rows.variant.isin(results.decision.blocked))
        columns = ("variant", *LIFT_COLUMNS[:-2], "ruled_out")
        panels: dict[str, list[Block]] = {
            name: [
                Text(f"Offline: these lifts are on past data, by {name}@{part.k.iloc[0]:g}. None is an A/B result."),
                table(part.sort_values("variant", key=is_other, kind="stable"), *columns, percents=PERCENTS),
            ]
            for name, part in rows.groupby("metric", sort=False)
        }
        yield Switch("Lift in", panels)


def _overall(results: Results) -> pd.DataFrame:
    """By the objective, whose rows come first."""
    lifts = results["lifts"]
    return lifts[(lifts.segment == "all") & (lifts.metric == lifts.metric[0])] if len(lifts) else lifts


def _by_segment(rows: pd.DataFrame) -> Iterator[Block]:
    yield from map(Text, segment_sentences(rows, rows.variant.iloc[0]))
    rows = rows.assign(part=rows.segment + ": " + rows.level)
    if rows.lift.notna().any():
        caption = f"The lift of {rows.variant.iloc[0]} in each segment. A colour marks a finding that holds after "
        yield lift_chart(rows[rows.lift.notna()], "part", caption + "allowing for all that were looked at.")
    yield table(rows, "segment", "level", *LIFT_COLUMNS, percents=PERCENTS)
