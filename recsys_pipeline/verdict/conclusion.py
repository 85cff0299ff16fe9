"""The one verdict. A study reaches it in two stages, and `evaluate` in one call.

`weigh` decides by the offline evidence. `conclude` lets online results and the forecast overrule that, plans the next
test, and says it all in sentences.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pandas as pd

from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.readout import Readout
from recsys_pipeline.metrics.metric import Metric
from recsys_pipeline.metrics.registry import METRICS
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.decision import Decision, decide
from recsys_pipeline.verdict.guardrails import breaking
from recsys_pipeline.verdict.leaderboard import Evidence, LeaderboardFacts, Measure
from recsys_pipeline.verdict.lifts import compare_with
from recsys_pipeline.verdict.online_decision import reconsider
from recsys_pipeline.verdict.shortlist import NextTest, Prospects, next_test
from recsys_pipeline.verdict.wording import advice
from recsys_pipeline.verdict.wording.next_test import (
    experiment_block,
    forecast_sentence,
    plan_sentences,
    traffic_sentences,
)
from recsys_pipeline.verdict.wording.online import readout_sentences
from recsys_pipeline.verdict.wording.sentences import board_sentences, verdict_table


class Weighed(NamedTuple):
    decision: Decision
    lifts: (
        pd.DataFrame | None
    )  # over all users, by the objective first and with the best first. None without a baseline


class FromStudy(NamedTuple):
    """What only a study has."""

    readout: Readout | None = None
    versions: Mapping[str, str] = {}  # of the tested variants, as they are now
    reading_notes: Sequence[str] = ()  # on how experiments were read from the log
    prospects: Prospects = Prospects()
    forecast_sources: Sequence[str] = ()
    uncounted: Sequence[tuple[str, str]] = ()  # sentences on what the metrics leave out, each with its topic
    evidence: Sequence[tuple[str, str]] = ()  # likewise, on how far the objective can be trusted


@dataclass(frozen=True)
class Conclusion:
    decision: Decision
    tables: dict[str, pd.DataFrame]  # verdict, and in a study shortlist and any experiments


def weigh(
    measure: Measure,
    validation: Evidence,
    holdout: Evidence | None,
    baseline: str | None,
    settings: Verdict,
    above_random: bool,
    further_lifts: Callable[[str], Iterable[pd.DataFrame]],
    metrics: Mapping[str, Metric] = METRICS,
) -> Weighed:
    """`baseline` names a seed group. Given it, `further_lifts` has those on each guardrail's metric."""
    decided = partial(decide, above_random=above_random, min_lift=settings.min_lift, seed=settings.seed)
    if not baseline:
        _refuse_a_loss(measure.metric, "the best variant", validation.means().max())
        return Weighed(decided(validation, None, holdout), None)
    by_objective = compare_with(baseline, validation, settings.seed).assign(metric=measure.metric, k=measure.k)
    lifts = pd.concat([by_objective, *further_lifts(baseline)])
    for row in lifts[lifts.variant == baseline].itertuples():
        _refuse_a_loss(row.metric, f"the baseline {baseline}", row.value)
    blocked = {
        name
        for metric, limit in settings.guardrails.items()
        for name in breaking(metrics[metric], limit, lifts).variant
    }
    decision = decided(validation, baseline, holdout, blocked=blocked - {baseline})
    decision.is_named = settings.baseline is not None
    return Weighed(decision, lifts)


def _refuse_a_loss(metric: str, who: str, value: float) -> None:
    """Only a user's own metric can be negative."""
    if value < 0 and metric not in METRICS:
        raise UserError(
            f"{who} scores {value:.4g} by {metric}. Lifts and guardrails are shares of that, which mean nothing "
            "below 0. Give a cost as positive gains with lower_is_better = True, and make it a guardrail."
        )


def conclude(
    decision: Decision,
    board: pd.DataFrame,
    facts: LeaderboardFacts,
    lifts: pd.DataFrame | None,
    settings: Verdict,
    study: FromStudy | None = None,
    metrics: Mapping[str, Metric] = METRICS,
) -> Conclusion:
    """`board` and `lifts` are those tables. Without a `study` there is no test to plan."""
    tables, given = {}, study or FromStudy()
    readout, forecast = given.readout, given.prospects.forecast
    decision = reconsider(decision, readout, forecast, given.prospects.without_case)
    planned = next_test(board, facts, decision, settings, given.prospects, readout) if study else None
    arms = list(planned.shortlist.variant) if planned else []
    said = list(advice.decision_sentences(decision, facts, arms, in_study=study is not None))
    if readout:
        told = readout_sentences(readout, given.versions, decision.blocked, settings.min_lift)
        said += [("online", text) for text in (*told, *given.reading_notes)]
        if len(rows := readout.table()):
            tables["experiments"] = rows
    if planned:
        tables["shortlist"] = planned.shortlist
        said += _plan(decision, planned, settings, given)
    if forecast and len(board) > 1:
        said.append(("forecast", forecast_sentence(given.forecast_sources, readout is not None and readout.has_lifts)))
    if lifts is not None:
        said += _for_whom_and_at_what_cost(decision, lifts, settings, metrics)
    said += [*given.uncounted, *board_sentences(board, facts), *given.evidence]
    return Conclusion(decision, tables | {"verdict": verdict_table(said)})


def _plan(decision: Decision, planned: NextTest, settings: Verdict, study: FromStudy) -> Iterator[tuple[str, str]]:
    if not (reasons := list(plan_sentences(planned.shortlist, decision))):
        return
    yield from (("plan", text) for text in reasons)
    for topic, text in traffic_sentences(planned.traffic, planned.sizing, settings):
        yield topic if decision.decision == "test" else "visitors", text
    if start := study.prospects.first_monday:
        taken = [experiment.name for experiment in study.readout.experiments] if study.readout else []
        yield "paste", "To run it, paste this into the study, with your own dates:"
        yield "block", experiment_block(list(planned.shortlist.variant), planned.sizing, start, settings.weeks, taken)


def _for_whom_and_at_what_cost(
    decision: Decision, lifts: pd.DataFrame, settings: Verdict, metrics: Mapping[str, Metric]
) -> Iterator[tuple[str, str]]:
    for text in advice.guardrail_sentences(lifts, settings.guardrails, decision.challenger, metrics):
        yield "guardrails", text
    if decision.challenger and decision.reason not in ("tied", "like random"):
        yield from (("segments", text) for text in advice.segment_sentences(lifts, decision.challenger))
