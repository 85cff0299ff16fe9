"""The verdict."""

from collections.abc import Iterator

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.markdown import table
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.alignment import load_alignment
from recsys_pipeline.pipeline.results.forecast import forecast
from recsys_pipeline.pipeline.results.leaderboard import leaderboard, lifts, load_board, test_comparison, tradeoffs
from recsys_pipeline.pipeline.results.metrics import set_aside
from recsys_pipeline.pipeline.results.own_metrics import described_metrics
from recsys_pipeline.pipeline.results.prospects import load_prospects
from recsys_pipeline.pipeline.results.readout import load_readout
from recsys_pipeline.pipeline.results.trials import failed_variants
from recsys_pipeline.pipeline.results.verdict import VerdictFacts, repeats, verdict
from recsys_pipeline.verdict.conclusion import FromStudy, conclude
from recsys_pipeline.verdict.wording import sentences
from recsys_pipeline.verdict.wording.brief import brief_of
from recsys_pipeline.verdict.wording.task import task_of


@stage(verdict, "verdict", inputs=[forecast, repeats, tradeoffs, test_comparison])
def build_verdict(context: Context, key: str) -> Output[VerdictFacts]:
    """The decision (test, keep, ship or inconclusive) in plain sentences, and the arms of the next A/B test."""
    ranked, weighed, online = context.read(leaderboard), context.read(lifts), load_readout(context)
    removed = context.find(repeats)
    study = FromStudy(
        readout=online.readout if online else None,
        versions=online.versions if online else {},
        reading_notes=online.notes if online else [],
        prospects=load_prospects(context),
        forecast_sources=context.read(forecast).facts.sources,
        uncounted=[("repeats", removed.facts.sentence)] if removed and removed.facts.sentence else [],
        evidence=list(_evidence(context)),
    )
    board = load_board(context)
    rows = weighed.table("lifts").to_pandas() if weighed.files("lifts") else None
    known = described_metrics(context).with_built_in
    found = conclude(weighed.facts, board, ranked.facts, rows, context.study.verdict, study, known)
    task = task_of(context.study.log.columns, context.study.relevance, context.study.split)
    arms = list(found.tables["shortlist"].variant)
    brief = brief_of(found.decision, ranked.facts, task, found.tables["verdict"], rows, arms)
    return Output(
        {**found.tables},
        VerdictFacts(decision=found.decision, shortlist=arms, brief=brief),
        warnings=online.warnings if online else [],
        notes={"verdict": table(found.tables["verdict"][["sentence"]].to_dict("records"), width=None)},
    )


def _evidence(context: Context) -> Iterator[tuple[str, str]]:
    ranked, compared = context.read(leaderboard), context.read(test_comparison)
    facts, is_aligned = ranked.facts, context.study.evaluation.objective == "aligned"
    left_out = failed_variants(context, "validation")
    unchecked = {name: reason for name, reason in failed_variants(context, "holdout").items() if name not in left_out}
    if left_out:
        yield "failed", sentences.failed_sentence("This verdict leaves out", left_out)
    if unchecked:
        yield "failed", sentences.failed_sentence("The holdout has no result for", unchecked)
    if aside := set_aside(context):
        yield "set aside", sentences.set_aside_sentence(list(aside))
    if facts.ranks_lists:
        yield "evidence", sentences.evidence_sentence(load_alignment(context), facts.objective, is_aligned)
        if ranked.rows("ranker_leaderboard") > 1:
            yield "rankers", sentences.rankers_sentence(ranked.table("ranker_leaderboard").to_pandas())
    if not compared.files("test_comparison"):
        return
    for row in compared.table("test_comparison").to_pylist():
        if row["role"] == "validation":
            yield "exposure", sentences.comparison_sentence(row)
            if winners := sentences.winners_sentence(row):
                yield "winners", f"{winners} {sentences.plain_winners_sentence(row)}"
