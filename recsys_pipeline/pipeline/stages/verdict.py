"""The verdict."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys_pipeline.arrays import Floats
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.markdown import table
from recsys_pipeline.pipeline.online import online_results
from recsys_pipeline.pipeline.stage import Output, stage
from recsys_pipeline.pipeline.stages.alignment import load_alignment
from recsys_pipeline.pipeline.stages.comparison import test_comparison
from recsys_pipeline.pipeline.stages.forecast import arms_by_group, forecast, load_forecast
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.lifts import lifts
from recsys_pipeline.pipeline.stages.repeats import repeats
from recsys_pipeline.pipeline.stages.search import load_variants
from recsys_pipeline.verdict import advice, sentences
from recsys_pipeline.verdict.decision import Decision, reconsider
from recsys_pipeline.verdict.experiments import READOUT_COLUMNS, conversion_rate, readouts
from recsys_pipeline.verdict.forecast import Forecast
from recsys_pipeline.verdict.plan import plan


class VerdictFacts(BaseModel):
    decision: Decision | None = None  # earlier releases made none
    shortlist: list[str] = []


@stage("study", "verdict")
def verdict(context: Context, key: str) -> Output[VerdictFacts]:
    """The decision (test, keep, ship or inconclusive) in plain sentences, and the arms of the next A/B test."""
    ranked, decision, settings = context.read(leaderboard), context.read(lifts).facts, context.study.verdict
    facts, board = ranked.facts, ranked.table("leaderboard").to_pandas()
    online, foreseen = arms_by_group(context), load_forecast(context)
    readout = None if online is None else readouts(online, decision.baseline)
    decision = reconsider(decision, readout, foreseen[0] if foreseen else None)
    shortlist = _shortlist(board, decision, settings.arms, foreseen)
    said = list(advice.decision_sentences(decision, facts, list(shortlist.variant)))
    output = Output({"shortlist": shortlist}, VerdictFacts(decision=decision, shortlist=list(shortlist.variant)))
    if readout is not None and len(readout):
        said += [("online", text) for text in advice.readout_sentences(readout, decision.baseline)]
        output.tables["experiments"] = readout[[*READOUT_COLUMNS, "finding"]]
    said += [("plan", text) for text in advice.plan_sentences(shortlist, decision)]
    if decision.decision == "test" or any(topic == "plan" for topic, _ in said):
        rate = settings.conversion_rate or conversion_rate(online, decision.baseline)
        said.append(("visitors", advice.visitors_sentence(rate, settings.min_lift, max(len(shortlist), 2))))
    if foreseen and len(board) > 1:
        sources = context.read(forecast).facts.sources
        said.append(("forecast", advice.forecast_sentence(sources, bool(foreseen[0].tested.any()))))
    frame = sentences.verdict_table([*said, *_details(context, decision), *_statistics(context, board)])
    output.tables["verdict"] = frame
    output.warnings = online_results(context, load_variants(context, facts.kind))[1]
    output.notes["verdict"] = table(frame[["sentence"]].to_dict("records"), width=None)
    return output


def _shortlist(
    board: pd.DataFrame, decision: Decision, arms: int, foreseen: tuple[Forecast, Floats] | None
) -> pd.DataFrame:
    """The arms of the next test. Rankers have no forecast, so theirs are the best that are not clearly behind."""
    rows = board.set_index("variant")[["rank", "value", "low", "high", "distinguishable"]]
    control = [decision.baseline] if decision.baseline and decision.is_named else []
    if not foreseen:
        names = [*control, *rows.index.drop([*control, *decision.behind])][:arms]
        reasons = [f"{name} is number {rows['rank'][name]} by the objective." for name in names]
        roles = ["baseline" if name == decision.baseline else "favourite" for name in names]
        return rows.loc[names].reset_index().assign(overlap=np.nan, role=roles, reason=reasons)
    found, overlaps = foreseen
    chances, added = found.table().set_index("variant"), []
    places: list[int] = []
    for arm in plan(found, arms, decision.baseline, bool(control), decision.blocked):
        place, row = found.names.index(arm.variant), chances.loc[arm.variant]
        overlap = overlaps[place][places].max() if places else np.nan
        reason = advice.arm_reason(arm, row.chance_best, row.tested, overlap)
        added.append((arm.variant, overlap, row.value, row.chance_best, arm.role, reason))
        places.append(place)
    chosen = pd.DataFrame(added, columns=["variant", "overlap", "forecast", "chance_best", "role", "reason"])
    return rows.loc[chosen.variant].reset_index().merge(chosen)


def _details(context: Context, decision: Decision) -> Iterator[tuple[str, str]]:
    """For whom the lift holds, at what cost, and what was not counted."""
    if (stored := context.read(lifts)).files("lifts"):
        rows = stored.table("lifts").to_pandas()
        for text in advice.guardrail_sentences(rows, context.study.verdict.guardrails, decision.challenger):
            yield "guardrails", text
        if decision.challenger and decision.reason not in ("tied", "like random"):
            yield from (("segments", text) for text in advice.segment_sentences(rows, decision.challenger))
    if (removed := context.find(repeats)) and removed.facts.sentence:
        yield "repeats", removed.facts.sentence


def _statistics(context: Context, board: pd.DataFrame) -> Iterator[tuple[str, str]]:
    ranked, compared = context.read(leaderboard), context.read(test_comparison)
    facts, is_aligned = ranked.facts, context.study.evaluation.objective == "aligned"
    yield from sentences.board_sentences(board, facts)
    if facts.kind == "recommender":
        yield "evidence", sentences.evidence_sentence(load_alignment(context), facts.objective, is_aligned)
        if ranked.rows("ranker_leaderboard") > 1:
            yield "rankers", sentences.rankers_sentence(ranked.table("ranker_leaderboard").to_pandas())
    if not compared.files("test_comparison"):
        return
    for row in compared.table("test_comparison").to_pylist():
        if row["role"] == "validation":
            yield "exposure", sentences.comparison_sentence(row)
            if winners := sentences.winners_sentence(row):
                yield "winners", winners
