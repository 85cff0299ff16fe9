"""Parsing a project's files, each once, and checking how many of their rows were rejected."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.events import events_by_week, parse_events
from recsys_pipeline.project.inputs import local_files
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import connect, parquet, reader, scalar
from recsys_pipeline.store.fingerprint import code_version, file_digest, fingerprint
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.study.sources import Log

PARSED = "_parsed_files"
UNREAD = "unread"  # holds the table `rejected` of a source that failed its check, until the next run


def parse_file(project: Project, name: str, path: str, log: Log) -> Manifest:
    """One file's events as a table `_<week>` for each week. An unchanged file is not parsed again."""
    settings = log.model_dump(exclude={"path", "files", "session_gap", "max_rejected_share"})
    key = fingerprint(name, file_digest(path), settings, code_version("logs"))
    if cached := project.store.reusable(PARSED, key):
        return cached
    digest = file_digest(path)
    with connect(log.timezone) as db:
        parsed = parse_events(db, path, log, name)
        manifest = Manifest(fingerprint=key, details={"left_out": parsed.left_out, "weeks": []})
        manifest.details["last_day"] = parsed.last_day and parsed.last_day.isoformat()
        manifest.add("rejected", project.store.write("rejected", parsed.rejected))
        for week, events in events_by_week(db, log):
            manifest.add(f"_{week}", project.store.write("raw_events", events))
            manifest.details["weeks"].append(week)
    if file_digest(path) != digest:
        raise UserError(f"{name} changed while it was read. Run again once it is written.")
    project.store.publish(PARSED, key, manifest)
    return manifest


def parse_log(project: Project, log: Log) -> Manifest:
    """All of a log's files as one manifest, checked for rejected rows."""
    files = local_files(project.store, log)
    parsed: list[Manifest] = []
    for name, path in files.items():
        project.progress("Reading files", len(parsed), len(files))
        parsed.append(parse_file(project, name, path, log.for_file(name)))
    project.progress("Reading files", len(files), len(files))
    manifest = Manifest(notes={"files": len(files), "rows left out": sum(own.details["left_out"] for own in parsed)})
    for own in parsed:
        for table, stored in own.tables.items():
            manifest.add(table, *stored)
    weeks = sorted({week for own in parsed for week in own.details["weeks"]})
    last_day = max(filter(None, (own.details["last_day"] for own in parsed)), default=None)
    manifest.details = {"weeks": weeks, "last_day": last_day}
    manifest.notes["_parsed"] = [own.fingerprint for own in parsed]
    events = sum(manifest.rows(f"_{week}") for week in weeks)
    if not events and not manifest.rows("rejected"):
        raise UserError(f"{next(iter(files))}: no events are left. Check the file, and any `where`, `start` and `end`.")
    check_rejected(project, manifest, events)
    return manifest


def check_rejected(project: Project, manifest: Manifest, accepted: int) -> None:
    """Add the check, and a warning, to a manifest that has the table `rejected`."""
    rejected = manifest.rows("rejected")
    message = f"{rejected:,} of {rejected + accepted:,} rows were rejected."
    if rejected:
        with reader() as db:
            rows = parquet(project.store.paths([manifest], "rejected"))
            first = scalar(db, f"SELECT format('{{}} line {{}}: {{}}', file, line, reason) FROM {rows} LIMIT 1")
        message += f" The table `rejected` lists them, first {first}."
        manifest.warnings.append(message)
    passed = accepted > 0 and rejected <= project.study.log.max_rejected_share * (rejected + accepted)
    if not passed:
        message += " Mend them, leave them out with `where`, or raise log.max_rejected_share."
        project.store.publish(UNREAD, ALL, Manifest(tables={"rejected": manifest.tables["rejected"]}))
    manifest.checks.append(Check(name="few_rejected_rows", passed=passed, message=message))
