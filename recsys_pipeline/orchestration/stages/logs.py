"""From the user's files to weekly events with sessions."""

from datetime import date

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.events import events_by_week, parse_events
from recsys_pipeline.logs.items import read_items
from recsys_pipeline.logs.reader import find_files
from recsys_pipeline.logs.sessions import sessions_sql
from recsys_pipeline.orchestration.markdown import bar_chart
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import connect, literal, parquet, reader, scalar, stream
from recsys_pipeline.store.fingerprint import code_version, file_digest, fingerprint
from recsys_pipeline.store.manifest import Check, Manifest, StoredFile
from recsys_pipeline.study.sources import Log, Source

PARSED = "_parsed_files"
REJECTED_CHECK = {"few_rejected_rows": "The share of unreadable rows is at most log.max_rejected_share."}


def content_of(source: Source | None) -> object:
    """How a source is read and what its files hold. Their times do not matter."""
    return source and (source, {path: file_digest(path) for path in find_files(source)})


def parse_file(project: Project, path: str, log: Log) -> Manifest:
    """One file's events as a table `_<week>` for each week. An unchanged file is not parsed again."""
    settings = log.model_dump(exclude={"path", "session_gap", "max_rejected_share"})
    key = fingerprint(path, file_digest(path), settings, code_version("logs"))
    if cached := project.store.reusable(PARSED, key):
        return cached
    with connect(log.timezone) as db:
        parsed = parse_events(db, path, log)
        manifest = Manifest(fingerprint=key, details={"left_out": parsed.left_out, "weeks": []})
        manifest.details["last_day"] = parsed.last_day and parsed.last_day.isoformat()
        manifest.add("rejected", project.store.write("rejected", parsed.rejected))
        for week, events in events_by_week(db, log):
            manifest.add(f"_{week}", project.store.write("raw_events", events))
            manifest.details["weeks"].append(week)
    project.store.publish(PARSED, key, manifest)
    return manifest


def parse_log(project: Project, log: Log) -> Manifest:
    """All of a log's files as one manifest, checked for rejected rows."""
    paths = find_files(log)
    parsed: list[Manifest] = []
    for path in paths:
        project.progress("Reading files", len(parsed), len(paths))
        parsed.append(parse_file(project, path, log))
    project.progress("Reading files", len(paths), len(paths))
    manifest = Manifest(notes={"files": len(paths), "rows left out": sum(own.details["left_out"] for own in parsed)})
    for own in parsed:
        for table, files in own.tables.items():
            manifest.add(table, *files)
    weeks = sorted({week for own in parsed for week in own.details["weeks"]})
    last_day = max(filter(None, (own.details["last_day"] for own in parsed)), default=None)
    manifest.details = {"weeks": weeks, "last_day": last_day}
    events = sum(manifest.rows(f"_{week}") for week in weeks)
    if not events and not manifest.rows("rejected"):
        raise UserError(f"{paths[0]}: no events are left. Check the file, and any `where`, `start` and `end`.")
    manifest.checks.append(_check_rejected(project, manifest, events, log.max_rejected_share))
    if manifest.rows("rejected"):
        manifest.warnings.append(manifest.checks[0].message)
    return manifest


def _check_rejected(project: Project, manifest: Manifest, events: int, limit: float) -> Check:
    rejected = manifest.rows("rejected")
    message = f"{rejected:,} of {rejected + events:,} rows were rejected"
    if rejected:
        with connect() as db:
            rows = parquet(project.store.paths([manifest], "rejected"))
            first = scalar(db, f"SELECT format('{{}} line {{}}: {{}}', file, line, reason) FROM {rows} LIMIT 1")
        message += f" (first, {first}). The table `rejected` lists them"
    passed = events > 0 and rejected <= limit * (rejected + events)
    cure = "" if passed else " Mend them, leave them out with `where`, or raise log.max_rejected_share."
    return Check(name="few_rejected_rows", passed=passed, message=f"{message}.{cure}")


@stage("study", "logs", checks=REJECTED_CHECK, settings=lambda project, key: content_of(project.study.log))
def log_files(project: Project, key: str) -> Manifest:
    """The log's files, parsed and cut into weeks. It decides which weeks and folds there are."""
    manifest = parse_log(project, project.study.log)
    counts = {week: manifest.rows(f"_{week}") for week in manifest.details["weeks"][-53:]}
    manifest.notes["events by week"] = bar_chart(counts)
    return manifest


@stage(
    "study",
    "logs",
    applies=lambda study: study.items is not None,
    settings=lambda project, key: content_of(project.study.items),
)
def items(project: Project, key: str) -> Manifest:
    """The item table: titles, text, categories and vectors."""
    source = project.study.items
    assert source
    with connect() as db:
        return Manifest(tables={"items": [project.store.write("items", read_items(db, find_files(source), source))]})


def _test_logs(project: Project) -> list[tuple[str, Log]]:
    """Each further test is read like the log, with the log's columns unless it has its own."""
    log = project.study.log
    return [
        (test.kind, log.model_copy(update={**dict(test), "columns": test.columns or log.columns}))
        for test in project.study.tests
    ]


@stage(
    "study",
    "logs",
    checks=REJECTED_CHECK,
    applies=lambda study: bool(study.tests),
    settings=lambda project, key: [(kind, content_of(log)) for kind, log in _test_logs(project)],
)
def further_tests(project: Project, key: str) -> Manifest:
    """The rows of the random and dense tests that the study names in `[[tests]]`."""
    manifest, selects, checks = Manifest(), [], []
    for kind, log in _test_logs(project):
        own = parse_log(project, log)
        manifest.add("rejected", *own.tables["rejected"])
        manifest.warnings += own.warnings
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
