"""The study's record in MLflow."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.mlflow_log import Outcome, log_outcome
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.report import report
from recsys_pipeline.pipeline.stages.search import load_variants
from recsys_pipeline.pipeline.stages.verdict import verdict
from recsys_pipeline.sweep.variants import variants_table


@stage("study", "report", applies=lambda study: study.mlflow is not None)
def mlflow_run(context: Context, key: str) -> Output[NoFacts]:
    """Each variant's parameters and objective, the decision and the report, logged to MLflow whenever they change."""
    settings, ranked, decided = context.study.mlflow, context.read(leaderboard), context.read(verdict)
    decision = decided.facts.decision
    assert settings and decision
    variants = variants_table(load_variants(context, ranked.facts.kind)).to_pandas()
    outcome = Outcome(
        title=context.title(),
        params={"decision": decision.decision, "baseline": decision.baseline, "leader": decision.leader}
        | {"objective": ranked.facts.measure, "shortlist": ", ".join(decided.facts.shortlist)},
        lift=decision.lift,
        variants=ranked.table("leaderboard").to_pandas().merge(variants, on="variant"),
        sentences="\n".join(decided.table("verdict")["sentence"].to_pylist()),
        report=Path(context.path(context.read(report).blobs["page"])).read_text(encoding="utf-8"),
    )
    with redirect_stdout(sys.stderr):  # MLflow prints a link to each run, and stdout is for results
        run = log_outcome(outcome, settings.experiment or outcome.title, settings.tracking_uri)
    return Output(notes={"run": run})
