"""The study's record in MLflow."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.leaderboard import leaderboard, load_board
from recsys_pipeline.pipeline.results.report import mlflow_run, report
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.pipeline.results.verdict import verdict
from recsys_pipeline.report.mlflow_log import Outcome, log_outcome
from recsys_pipeline.sweep.variants import variants_table


@stage(mlflow_run, "report", inputs=[report])
def build_mlflow_run(context: Context, key: str) -> Output[NoFacts]:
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
        variants=load_board(context).merge(variants, on="variant"),
        sentences="\n".join(decided.table("verdict")["sentence"].to_pylist()),
        report=Path(context.path(context.read(report).blobs["page"])).read_text(encoding="utf-8"),
    )
    with redirect_stdout(sys.stderr):  # MLflow prints a link to each run, and stdout is for results
        run = log_outcome(outcome, settings.experiment or outcome.title, settings.tracking_uri)
    return Output(notes={"run": run})
