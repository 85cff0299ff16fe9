"""Parsing a log's files, each once, and checking how many of their rows were rejected."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import date
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.code import source_version
from recsys_pipeline.hashing.fingerprint import file_digest, fingerprint
from recsys_pipeline.locations import delta_root
from recsys_pipeline.logs.events import STRAY, events_by_week, id_counts_sql, parse_together
from recsys_pipeline.logs.reader import RowCount
from recsys_pipeline.logs.strays import first_stray_day
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output
from recsys_pipeline.pipeline.results.sources import IDS, LogFacts
from recsys_pipeline.sql import Connection, arrow, connect, literal, parquet, reader, scalar
from recsys_pipeline.store.manifest import Check, Manifest, StoredFile
from recsys_pipeline.store.store import PARSED
from recsys_pipeline.study.sources import Log

MOSTLY_LEFT_OUT = 0.5
LARGE_FILE_BYTES = 64_000_000
FILES_TOGETHER, BYTES_TOGETHER = 50, 8_000_000
BATCHES_AT_ONCE = 2  # each may take all the memory that DuckDB is allowed


class FileFacts(BaseModel):
    weeks: list[str] = []
    events_by_day: dict[date, int]
    count: RowCount


def _parse_alike(
    context: Context, files: Mapping[str, str], log: Log, one_thread: bool, stray_from: date | None = None
) -> list[Manifest]:
    """Each file's events as a table `_<week>` for each week. An unchanged file is not parsed again."""
    settings = log.model_dump(exclude={"path", "files", "session_gap", "max_rejected_share"})
    code = source_version(events_by_week.__module__), file_digest(__file__)
    digests = {name: file_digest(path) for name, path in files.items()}
    names = {fingerprint(name, digest, settings, stray_from, *code): name for name, digest in digests.items()}

    def parse(keys: list[str]) -> list[Manifest]:
        missing = {names[key]: files[names[key]] for key in keys}
        with connect(log.timezone, one_thread) as db:
            manifests = _store_events(context, db, missing, log, stray_from)
        for name, path in missing.items():
            if file_digest(path) != digests[name]:
                raise UserError(f"{name} changed while it was read. Run again once it is written.")
        return manifests

    return context.cached_together(PARSED, list(names), parse)


def _store_events(
    context: Context, db: Connection, files: Mapping[str, str], log: Log, stray_from: date | None
) -> list[Manifest]:
    parsed = parse_together(db, files, log, stray_from)
    manifests, facts = [], [FileFacts(events_by_day=file.events_by_day, count=file.count) for file in parsed]
    for file, ids in zip(parsed, _ids_by_file(db, list(files), log), strict=True):
        tables = {IDS: ids, "rejected": file.rejected}
        manifests.append(Manifest(tables={name: [context.write(name, rows)] for name, rows in tables.items()}))
    for (place, week), events in events_by_week(db, log):
        manifests[place].add(f"_{week}", context.write("raw_events", events))
        facts[place].weeks.append(week)
    for manifest, found in zip(manifests, facts, strict=True):
        manifest.details = found.model_dump(mode="json")
    return manifests


def _ids_by_file(db: Connection, names: Sequence[str], log: Log) -> Iterator[pa.Table]:
    ids = arrow(db, f"FROM ({id_counts_sql(log, 'file_events')}) ORDER BY _file, role, id")
    edges = np.searchsorted(ids["_file"].to_numpy(), np.arange(len(names) + 1))
    for name, (start, end) in zip(names, pairwise(edges), strict=True):
        file = pa.DictionaryArray.from_arrays(np.zeros(end - start, np.int8), [name])
        yield ids[start:end].set_column(0, "file", file)


def _parse_files(context: Context, files: Mapping[str, str], log: Log) -> Iterator[Manifest]:
    """Small files are read together, since a database and its queries cost more than their rows."""
    largest = max(LARGE_FILE_BYTES if delta_root(name) else os.path.getsize(path) for name, path in files.items())
    size, batches = max(1, min(FILES_TOGETHER, BYTES_TOGETHER // max(largest, 1))), list[tuple[list[str], Log]]()
    for settings, alike in groupby(files, log.for_file):
        names = list(alike)
        batches += [(names[start : start + size], settings) for start in range(0, len(names), size)]

    def parse(batch: tuple[list[str], Log]) -> list[Manifest]:
        names, settings = batch
        return _parse_alike(context, {name: files[name] for name in names}, settings, size > 1 and len(batches) > 1)

    if len(batches) == 1 or largest >= LARGE_FILE_BYTES:  # in this thread, where Ctrl-C stops a query at once
        yield from chain.from_iterable(map(parse, batches))
    else:
        with ThreadPoolExecutor(BATCHES_AT_ONCE) as threads:
            yield from chain.from_iterable(threads.map(parse, batches))


def _without_strays(context: Context, files: Mapping[str, str], log: Log, parsed: list[Manifest]) -> list[Manifest]:
    """Only the whole log shows where it ends. The files that have rows after that are read again, to reject them."""
    days = [FileFacts.model_validate(manifest.details).events_by_day for manifest in parsed]
    events = Counter[date]()
    for of_file in days:
        events.update(of_file)
    if not (stray_from := first_stray_day(events)):
        return parsed
    kept = []
    for (name, path), manifest, of_file in zip(files.items(), parsed, days, strict=True):
        # The file's own first stray day stays the same while the log grows, so the result can be reused.
        if first := min((day for day in of_file if day >= stray_from), default=None):
            (manifest,) = _parse_alike(context, {name: path}, log.for_file(name), False, first)
        kept.append(manifest)
    return kept


def parse_log(
    context: Context, log: Log, reject_strays: bool = False
) -> tuple[LogFacts, dict[str, list[StoredFile]], list[RowCount]]:
    """All of a log's files: the tables `rejected` and `_ids`, and a table `_<week>` for each week."""
    files = context.local_files(log)
    tables: dict[str, list[StoredFile]] = {}
    manifests: list[Manifest] = []
    context.progress("Reading files", 0, len(files))
    for manifest in _parse_files(context, files, log):
        manifests.append(manifest)
        context.progress("Reading files", len(manifests), len(files))
    if reject_strays:
        manifests = _without_strays(context, files, log, manifests)
    parsed = [FileFacts.model_validate(manifest.details) for manifest in manifests]
    for manifest in manifests:
        for table, stored in manifest.tables.items():
            tables.setdefault(table, []).extend(stored)
    if not any(file.rows for stored in tables.values() for file in stored):
        raise UserError(f"{next(iter(files))}: no events are left. Check the file, and any `where`, `start` and `end`.")
    facts = LogFacts(
        weeks=sorted({week for file in parsed for week in file.weeks}),
        last_day=max((day for file in parsed for day in file.events_by_day), default=None),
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
            named = f"SELECT format('{{}} line {{}}: {{}}', file, line, reason) FROM {rows}"
            first = scalar(db, f"{named} LIMIT 1")
            stray = db.execute(f"{named} WHERE suffix(reason, {literal(STRAY)}) LIMIT 1").fetchone()
        message += f" The table `rejected` lists them, first {first}."
        if stray and stray[0] != first:
            message += f" Among them is {stray[0]}."
        output.warnings.append(message)
    passed = accepted > 0 and count <= context.study.log.max_rejected_share * (count + accepted)
    if not passed:
        message += " Mend them, leave them out with `where`, or raise log.max_rejected_share."
    figures: dict[str, float] = {"rejected rows": count, "read rows": accepted}
    output.checks.append(Check(name="few_rejected_rows", passed=passed, message=message, figures=figures))
