"""Parsing a log's files, each once, and checking how many of their rows were rejected."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict
from datetime import date
from functools import cache
from itertools import chain
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import delta_root
from recsys_pipeline.logs.events import events_by_week, id_counts_sql, parse_events
from recsys_pipeline.logs.reader import RowCount
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.project import LogCalendar
from recsys_pipeline.pipeline.stage import Output
from recsys_pipeline.sql import Connection, connect, literal, parquet, reader, scalar, stream
from recsys_pipeline.store.code import source_version
from recsys_pipeline.store.fingerprint import file_digest, fingerprint
from recsys_pipeline.store.manifest import Check, Manifest, StoredFile
from recsys_pipeline.store.store import PARSED
from recsys_pipeline.study.sources import Log

IDS = "_ids"  # file, role, id and events
MOSTLY_LEFT_OUT = 0.5
SMALL_FILE_BYTES, LARGE_FILE_BYTES = 2_000_000, 64_000_000
FILES_TOGETHER = 20
FILES_AT_ONCE = 2  # each may take all the memory that DuckDB is allowed


class FileFacts(BaseModel):
    weeks: list[str] = []
    last_day: date | None
    count: RowCount


class LogFacts(LogCalendar):
    left_out: int = 0  # rows outside the study's filter or dates, or duplicates


def parse_file(context: Context, name: str, path: str, log: Log, database: Callable[[str], Connection]) -> Manifest:
    """One file's events as a table `_<week>` for each week. An unchanged file is not parsed again.

    `database` gives one for a time zone.
    """
    digest, settings = file_digest(path), log.model_dump(exclude={"path", "files", "session_gap", "max_rejected_share"})

    def parse() -> Manifest:
        manifest, db = Manifest(), database(log.timezone)
        parsed = parse_events(db, path, log, name)
        facts = FileFacts(last_day=parsed.last_day, count=parsed.count)
        ids = f"SELECT {literal(name)} AS file, * FROM ({id_counts_sql(log, 'file_events')}) ORDER BY ALL"
        manifest.add(IDS, context.write(IDS, stream(db, ids)))
        manifest.add("rejected", context.write("rejected", parsed.rejected))
        for week, events in events_by_week(db, log):
            manifest.add(f"_{week}", context.write("raw_events", events))
            facts.weeks.append(week)
        if file_digest(path) != digest:
            raise UserError(f"{name} changed while it was read. Run again once it is written.")
        manifest.details = facts.model_dump(mode="json")
        return manifest

    return context.cached(
        PARSED,
        fingerprint(name, digest, settings, source_version(events_by_week.__module__), file_digest(__file__)),
        parse,
    )


def _parse_files(context: Context, files: Mapping[str, str], log: Log) -> Iterator[Manifest]:
    """Small files share a database, which costs more to open than they do to read. Only large ones are read alone."""

    def parse_together(names: Sequence[str]) -> list[Manifest]:
        with ExitStack() as stack:
            database = cache(
                lambda timezone: stack.enter_context(connect(timezone, one_thread=size > 1 and len(batches) > 1))
            )
            return [parse_file(context, name, files[name], log.for_file(name), database) for name in names]

    largest = max(LARGE_FILE_BYTES if delta_root(name) else os.path.getsize(path) for name, path in files.items())
    names, size = list(files), FILES_TOGETHER if largest < SMALL_FILE_BYTES else 1
    batches = [names[start : start + size] for start in range(0, len(names), size)]
    if len(batches) == 1 or largest >= LARGE_FILE_BYTES:  # in this thread, where Ctrl-C stops a query at once
        yield from chain.from_iterable(map(parse_together, batches))
    else:
        with ThreadPoolExecutor(FILES_AT_ONCE) as threads:
            yield from chain.from_iterable(threads.map(parse_together, batches))


def parse_log(context: Context, log: Log) -> tuple[LogFacts, dict[str, list[StoredFile]], list[RowCount]]:
    """All of a log's files: the tables `rejected` and `_ids`, and a table `_<week>` for each week."""
    files = context.local_files(log)
    tables: dict[str, list[StoredFile]] = {}
    parsed: list[FileFacts] = []
    context.progress("Reading files", 0, len(files))
    for manifest in _parse_files(context, files, log):
        parsed.append(FileFacts.model_validate(manifest.details))
        context.progress("Reading files", len(parsed), len(files))
        for table, stored in manifest.tables.items():
            tables.setdefault(table, []).extend(stored)
    if not any(file.rows for stored in tables.values() for file in stored):
        raise UserError(f"{next(iter(files))}: no events are left. Check the file, and any `where`, `start` and `end`.")
    facts = LogFacts(
        weeks=sorted({week for file in parsed for week in file.weeks}),
        last_day=max((file.last_day for file in parsed if file.last_day), default=None),
        left_out=sum(file.count.left_out for file in parsed),
    )
    return facts, tables, [file.count for file in parsed]


def add_row_counts(output: Output[Any], source: str, counts: list[RowCount]) -> None:
    """Add the table `row_counts`, and a warning where the study's rules leave out most rows."""
    output.tables["row_counts"] = pa.Table.from_pylist([{"source": source, **asdict(count)} for count in counts])
    left_out = sum(count.left_out for count in counts)
    rows = left_out + sum(count.read + count.rejected for count in counts)
    if left_out > MOSTLY_LEFT_OUT * rows:
        output.warnings.append(
            f"The study leaves out {left_out:,} of the {rows:,} rows of its {source}. If that is not meant, check "
            "`where`, `start`, `end`, `missing` and `drop_duplicates`."
        )


def check_rejected(context: Context, output: Output[Any], rejected: list[StoredFile], accepted: int) -> None:
    """Add the check, and a warning where any row was rejected."""
    count = sum(file.rows for file in rejected)
    message = f"{count:,} of {count + accepted:,} rows were rejected."
    if count:
        with reader() as db:
            rows = parquet([context.path(file) for file in rejected])
            first = scalar(db, f"SELECT format('{{}} line {{}}: {{}}', file, line, reason) FROM {rows} LIMIT 1")
        message += f" The table `rejected` lists them, first {first}."
        output.warnings.append(message)
    passed = accepted > 0 and count <= context.study.log.max_rejected_share * (count + accepted)
    if not passed:
        message += " Mend them, leave them out with `where`, or raise log.max_rejected_share."
    figures: dict[str, float] = {"rejected rows": count, "read rows": accepted}
    output.checks.append(Check(name="few_rejected_rows", passed=passed, message=message, figures=figures))
