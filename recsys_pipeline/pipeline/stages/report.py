"""The report."""

from pathlib import Path

from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.database import define_views
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.scorer import Scorer
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.pipeline.stages.alignment import load_alignment
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.recommenders import load_lists
from recsys_pipeline.pipeline.stages.sources import log_files
from recsys_pipeline.pipeline.stages.verdict import verdict
from recsys_pipeline.report.results import Latest, Results
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import connect
from recsys_pipeline.store.fingerprint import file_digest
from recsys_pipeline.store.store import REPORT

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


@stage("study", "report")
def report(context: Context, key: str) -> Output[NoFacts]:
    """One self-contained HTML page that opens offline and can be mailed."""
    from recsys_pipeline.report.page import build_page
    from recsys_pipeline.report.pictures import pictures

    study, facts, log = context.study, context.read(leaderboard).facts, context.read(log_files)
    decision = context.read(verdict).facts.decision
    assert decision
    test, latest = facts.objective.test or "logged", None
    folds = Scorer(context, facts.kind).folds("validation", test)
    if facts.kind == "recommender":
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
            decision=decision,
            folds=folds,
            warnings=context.warnings(),
            split=study.split,
            settings=study.verdict,
            latest=latest,
            alignment=load_alignment(context),
            events_by_week={week: log.rows(f"_{week}") for week in log.facts.weeks if week != ALL},
            rows_left_out=log.facts.left_out,
        )
        page, notes = build_page(results), pictures(results)
    return Output(blobs={"page": context.write_bytes("report", page.encode(), ".html")}, notes=notes)


def show_report(project: Project) -> Path | None:
    """Make the copy that people open equal the store's report, or remove it where that has been withdrawn.

    A file of that name that the store did not write stays as it is, and the stored page is given instead.
    """
    store, path = project.store, project.store.root / REPORT
    manifest = store.reusable(report.name, ALL)
    stored = Path(store.path(manifest.blobs["page"])) if manifest else None
    if path.exists() and not (store.root / "files" / report.name / f"{file_digest(path)}.html").exists():
        return stored
    if stored is None:
        store.remove(path)
    elif not path.exists() or file_digest(path) != stored.stem:
        store.replace(path, stored.read_bytes())
    return stored and path
