"""The report."""

from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.alignment import load_alignment
from recsys_pipeline.pipeline.results.database import define_views
from recsys_pipeline.pipeline.results.export import export
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.leaderboard import history, leaderboard, power
from recsys_pipeline.pipeline.results.lists import load_lists
from recsys_pipeline.pipeline.results.metrics import calibration, diagnostics, mixing
from recsys_pipeline.pipeline.results.own_metrics import described_metrics
from recsys_pipeline.pipeline.results.report import report, show_report
from recsys_pipeline.pipeline.results.scorers import leading_scorer
from recsys_pipeline.pipeline.results.serving import replay
from recsys_pipeline.pipeline.results.sources import id_joins, log_files
from recsys_pipeline.pipeline.results.verdict import decisions, verdict
from recsys_pipeline.report.results import Latest, Results
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import connect

LARGE = {
    "raw_events",
    "events",
    "test_events",
    "items",
    "users",
    "queries",
    "targets",
    "recommendations",
    "impressions",
}


@stage(
    report,
    "report",
    inputs=[export, id_joins, decisions, history, diagnostics, calibration, mixing, power, replay],
    show=show_report,
)
def build_report(context: Context, key: str) -> Output[NoFacts]:
    """One self-contained HTML page that opens offline and can be mailed, and another that shows a few users' lists."""
    from recsys_pipeline.report.page import build_inspector, build_page
    from recsys_pipeline.report.pictures import pictures

    study, facts, log = context.study, context.read(leaderboard).facts, context.read(log_files)
    decided = context.read(verdict).facts
    assert decided.decision and decided.brief
    test, latest = facts.objective.test or "logged", None
    folds = leading_scorer(context).folds("validation", test)
    if facts.ranks_lists:
        fold = load_fold(context, folds[-1])
        lists = load_lists(context, fold)
        latest = Latest(FoldTest(fold, test, study.evaluation), lambda variant: lists.read(variant, test))
    tables = {table: files for table, files in context.all_tables().items() if table not in LARGE}
    with connect(study.log.timezone) as db:
        define_views(db, tables, tables.get("seal", []), context.path)
        results = Results(
            title=context.title(),
            db=db,
            facts=facts,
            decision=decided.decision,
            brief=decided.brief,
            folds=folds,
            warnings=context.warnings(),
            split=study.split,
            settings=study.verdict,
            change=context.read(decisions).facts.sentence,
            latest=latest,
            alignment=load_alignment(context),
            events_by_week={week: log.rows(f"_{week}") for week in log.facts.weeks if week != ALL},
            rows_left_out=log.facts.left_out,
            metrics=described_metrics(context).with_built_in,
        )
        pages = {"page": build_page(results)} | ({"inspector": build_inspector(results)} if latest else {})
        notes = pictures(results)
    blobs = {name: context.write_bytes("report", page.encode(), ".html") for name, page in pages.items()}
    return Output(blobs=blobs, notes=notes)
