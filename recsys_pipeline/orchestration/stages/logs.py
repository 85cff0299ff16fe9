"""From the user's files to weekly events with sessions."""

from datetime import date

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.items import read_items, read_users
from recsys_pipeline.logs.sessions import sessions_sql
from recsys_pipeline.orchestration.markdown import bar_chart
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.inputs import content_of, local_files
from recsys_pipeline.project.parsing import check_rejected, parse_log
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import connect, literal, parquet, reader, stream
from recsys_pipeline.store.manifest import Manifest, StoredFile
from recsys_pipeline.study.sources import FurtherTest, Log

REJECTED_CHECK = {"few_rejected_rows": "The share of unreadable rows is at most log.max_rejected_share."}


@stage(
    "study", "logs", checks=REJECTED_CHECK, settings=lambda project, key: content_of(project.store, project.study.log)
)
def log_files(project: Project, key: str) -> Manifest:
    """The log's files, parsed and cut into weeks. It decides which weeks and folds there are."""
    manifest = parse_log(project, project.study.log)
    counts = {week: manifest.rows(f"_{week}") for week in manifest.details["weeks"][-53:]}
    manifest.notes["events by week"] = bar_chart(counts)
    return manifest


@stage(
    "study",
    "logs",
    checks=REJECTED_CHECK,
    applies=lambda study: study.items is not None,
    settings=lambda project, key: content_of(project.store, project.study.item_source),
)
def items(project: Project, key: str) -> Manifest:
    """The item table: titles, text, categories and vectors."""
    source = project.study.item_source
    assert source
    with connect() as db:
        return _described(project, "items", *read_items(db, local_files(project.store, source), source))


@stage(
    "study",
    "logs",
    checks=REJECTED_CHECK,
    applies=lambda study: study.users is not None,
    settings=lambda project, key: content_of(project.store, project.study.users),
)
def users(project: Project, key: str) -> Manifest:
    """The user table: features for rankers."""
    source = project.study.users
    assert source
    with connect() as db:
        return _described(project, "users", *read_users(db, local_files(project.store, source), source))


def _described(project: Project, name: str, rows: pa.Table, rejected: pa.Table) -> Manifest:
    manifest = project.store.manifest_of({name: rows, "rejected": rejected})
    check_rejected(project, manifest, rows.num_rows)
    return manifest


def _columns(test: FurtherTest, log: Log) -> dict[str, object]:
    if test.columns:
        return {"columns": test.columns}
    return {"columns": log.columns, "derive": test.derive or log.derive, "extra": test.extra or log.extra}


def _test_logs(project: Project) -> list[tuple[str, Log]]:
    """Each further test is read like the log, with the log's columns unless it has its own."""
    log = project.study.log
    return [
        (test.kind, log.model_copy(update=test.model_dump(exclude={"kind"}) | _columns(test, log)))
        for test in project.study.tests
    ]


@stage(
    "study",
    "logs",
    checks=REJECTED_CHECK,
    applies=lambda study: bool(study.tests),
    settings=lambda project, key: [(kind, content_of(project.store, log)) for kind, log in _test_logs(project)],
)
def further_tests(project: Project, key: str) -> Manifest:
    """The rows of the random and dense tests that the study names in `[[tests]]`."""
    manifest, selects, checks = Manifest(), [], []
    for kind, log in _test_logs(project):
        own = parse_log(project, log)
        manifest.add("rejected", *own.tables["rejected"])
        manifest.warnings += own.warnings
        manifest.notes.setdefault("_parsed", []).extend(own.notes["_parsed"])
        checks += own.checks
        paths = [path for week in own.details["weeks"] for path in project.store.paths([own], f"_{week}")]
        replaced = f"{literal(kind)} AS exposure, coalesce(user_id, session_id) AS user_id"
        selects += [f"SELECT * REPLACE ({replaced}) FROM {parquet(paths)}"] if paths else []
    manifest.checks = [min(checks, key=lambda check: check.passed)]
    if manifest.checks[0].passed:
        with connect() as db:
            rows = stream(db, f"FROM ({' UNION ALL BY NAME '.join(selects)}) ORDER BY ALL")
            manifest.add("test_events", project.store.write("test_events", rows))
    return manifest


def _week_files(project: Project, key: str) -> list[StoredFile]:
    log = project.require("log_files")
    if key not in (weeks := project.weeks()):
        raise UserError(f"the log has no partition '{key}'. Materialize log_files to refresh the weeks.")
    return [file for week in weeks[key] for file in log.tables[f"_{week}"]]


@stage("week", "logs", deps=["log_files"], settings=_week_files, reads_part_of=["log_files"])
def raw_events(project: Project, key: str) -> Manifest:
    """One week's events from all files. The first partition also holds the distant past."""
    return Manifest(tables={"raw_events": _week_files(project, key)})


def _weeks_for_sessions(project: Project, key: str) -> list[str]:
    """This week and the one before. An id from the log may come back after any pause, so then all before."""
    weeks = [week for week in project.weeks() if week <= key]
    return weeks if project.study.log.columns.session else weeks[-2:]


@stage(
    "week",
    "logs",
    deps=["raw_events"],
    weeks=_weeks_for_sessions,
    settings=lambda project, key: (project.study.log.session_gap, project.study.log.timezone),
)
def sessions(project: Project, key: str) -> Manifest:
    """One week's events with their sessions: the table `events`. A session keeps its id across weeks."""
    log = project.study.log
    *earlier, own = (project.require("raw_events", week) for week in _weeks_for_sessions(project, key))
    query = sessions_sql(
        parquet(project.store.paths([own], "raw_events")),
        parquet(project.store.paths(earlier, "raw_events")) if earlier else None,
        None if key == ALL else log.moment(date.fromisoformat(key)),
        log.session_gap,
    )
    with reader() as db:
        return Manifest(tables={"events": [project.store.write("events", stream(db, query))]})
