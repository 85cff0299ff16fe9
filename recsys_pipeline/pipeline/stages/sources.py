"""The user's tables: the log, the items, the users, further tests and impressions."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.items import Listing, read_items, read_users
from recsys_pipeline.logs.packed import packed_ids
from recsys_pipeline.logs.reader import QUOTED_CHARACTERS
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.markdown import bar_chart
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.parsed_files import add_row_counts, check_rejected, parse_log
from recsys_pipeline.pipeline.results.sources import (
    IDS,
    LogFacts,
    arrived,
    exposure_files,
    further_tests,
    impression_files,
    items,
    log_files,
    users,
)
from recsys_pipeline.sql import arrow, connect, literal, parquet, reader, stream
from recsys_pipeline.store.manifest import Check, StoredFile
from recsys_pipeline.study.experiments import Exposures
from recsys_pipeline.study.impressions import Impressions
from recsys_pipeline.study.sources import EventColumns, FurtherTest, Log, Source

REJECTED_CHECK = {"few_rejected_rows": "The share of unreadable rows is at most log.max_rejected_share."}
CHARTED_WEEKS = 53


@stage(log_files, "logs", checks=REJECTED_CHECK)
def build_log_files(context: Context, key: str) -> Output[LogFacts]:
    """The log's files, parsed and cut into weeks. It decides which weeks and folds there are."""
    log = context.study.log
    facts, tables, counts = parse_log(context, log, reject_strays=log.end is None)
    _refuse_packed_items(context, tables[IDS], log, "log")
    events = {week: sum(file.rows for file in tables[f"_{week}"]) for week in facts.weeks}
    output = Output({**tables}, facts, notes={"files": len(tables["rejected"]), "rows left out": facts.left_out})
    output.notes["events by week"] = bar_chart({week: events[week] for week in facts.weeks[-CHARTED_WEEKS:]})
    check_rejected(context, output, tables["rejected"], sum(events.values()))
    add_row_counts(output, "log", counts)
    return output


def _refuse_packed_items(context: Context, ids: list[StoredFile], log: Log, section: str) -> None:
    """Each cell would be an item of its own, which no other user has had."""
    with reader() as db:
        rows = f"{parquet([context.path(file) for file in ids])} WHERE role = 'item'"
        packed = packed_ids(arrow(db, f"SELECT DISTINCT id FROM {rows} ORDER BY id")[0].combine_chunks())
    if packed:
        column, labels = (
            log.columns.item,
            " and part each id from its label with `derive`," if packed.has_labels else "",
        )
        raise UserError(
            f"{context.study_path}: the item '{packed.example[:QUOTED_CHARACTERS]}' looks like several ids. Add "
            f'unnest = "{column}" and separator = "{packed.separator}" to [{section}],{labels} as `recsys init` does. '
            "If it is one id, join its parts with `derive`."
        )


@stage(items, "logs", checks=REJECTED_CHECK)
def build_items(context: Context, key: str) -> Output[NoFacts]:
    """The item table: titles, text, categories and vectors."""
    source = context.study.item_source
    assert source
    with connect(context.study.log.timezone) as db:
        output = _checked(context, "items", read_items(db, context.local_files(source), source))
    if source.where and not source.eligible:
        output.warnings.append(
            "items.where only leaves rows out of the item table, and those items are still recommended. "
            "To keep them out of lists and targets, write the condition as items.eligible."
        )
    if source.has_availability and not context.study.split.has_windows:
        output.warnings.append(
            "Availability by date holds only in the export and the server, since this protocol's test has no cutoff."
        )
    return output


@stage(users, "logs", checks=REJECTED_CHECK)
def build_users(context: Context, key: str) -> Output[NoFacts]:
    """The user table: features for rankers."""
    source = context.study.users
    assert source
    with connect() as db:
        return _checked(context, "users", read_users(db, context.local_files(source), source))


def _checked(context: Context, name: str, listing: Listing) -> Output[NoFacts]:
    stored = [context.write("rejected", listing.rejected)]
    output = Output[NoFacts]({name: listing.rows, "rejected": stored})
    check_rejected(context, output, stored, sum(count.read for count in listing.counts))
    add_row_counts(output, name, listing.counts)
    return output


@stage(further_tests, "logs", checks=REJECTED_CHECK)
def build_further_tests(context: Context, key: str) -> Output[NoFacts]:
    """The rows of the random and dense tests that the study names in `[[tests]]`."""
    rejected: list[StoredFile] = []
    output, selects, all_counts = Output[NoFacts]({"rejected": rejected}), [], []
    for test in context.study.tests:
        facts, tables, counts = parse_log(context, _test_as_log(test, context.study.log))
        _refuse_packed_items(context, tables[IDS], _test_as_log(test, context.study.log), "[tests]")
        all_counts += counts
        files = [file for week in facts.weeks for file in tables[f"_{week}"]]
        rejected += tables["rejected"]
        check_rejected(context, output, tables["rejected"], sum(file.rows for file in files))
        replaced = f"{literal(test.kind)} AS exposure, coalesce(user_id, session_id) AS user_id"
        selects.append(f"SELECT * REPLACE ({replaced}) FROM {parquet([context.path(file) for file in files])}")
    add_row_counts(output, "tests", all_counts)
    output.checks = [min(output.checks, key=lambda check: check.passed)]
    if output.checks[0].passed:
        with connect() as db:
            rows = stream(db, f"FROM ({' UNION ALL BY NAME '.join(selects)}) ORDER BY ALL")
            output.tables["test_events"] = [context.write("test_events", rows)]
    return output


def _test_as_log(test: FurtherTest, log: Log) -> Log:
    """A further test is read like the log, with the log's columns unless it has its own."""
    keys = test.model_dump(exclude={"kind"})
    if test.columns:
        keys["columns"] = test.columns
    else:
        keys |= {"columns": log.columns, "derive": test.derive or log.derive, "extra": test.extra or log.extra}
        keys["missing"] = test.missing or log.missing
    return log.model_copy(update=keys)


@stage(impression_files, "logs", checks=REJECTED_CHECK)
def build_impression_files(context: Context, key: str) -> Output[LogFacts]:
    """What the old system showed, parsed and cut into weeks. No fold and no model lies downstream of it."""
    log = _impressions_as_log(context.study.impressions, context.study.log)
    facts, tables, counts = parse_log(context, log)
    _refuse_packed_items(context, tables[IDS], log, "impressions")
    files = [file for week in facts.weeks for file in tables[f"_{week}"]]
    output = Output({**tables, "impressions": files}, facts)
    add_row_counts(output, "impressions", counts)
    check_rejected(context, output, tables["rejected"], sum(file.rows for file in files))
    return output


def _impressions_as_log(impressions: Impressions, log: Log) -> Log:
    """They are read as a log is, in its time zone and between its dates."""
    assert impressions.columns
    roles = impressions.columns.model_dump()
    numbers = [column for role in ("position", "propensity") if (column := roles.pop(role))]
    keys = {name: getattr(impressions, name) for name in Source.model_fields}
    keys |= {"columns": EventColumns(**roles), "extra": tuple(dict.fromkeys([*impressions.extra, *numbers]))}
    return log.model_copy(update=keys | {"events": {}, "time_format": impressions.time_format or log.time_format})


@stage(exposure_files, "logs", checks=REJECTED_CHECK)
def build_exposure_files(context: Context, key: str) -> Output[NoFacts]:
    """Who was shown each experiment, and when. No fold and no model lies downstream of it."""
    rejected: list[StoredFile] = []
    output, all_counts = Output[NoFacts]({"rejected": rejected}), []
    for experiment in context.study.experiments:
        if experiment.exposures and (exposures := arrived(context, experiment.exposures)):
            facts, tables, counts = parse_log(context, _exposures_as_log(exposures, context.study.log))
            output.tables[f"_{experiment.name}"] = [file for week in facts.weeks for file in tables[f"_{week}"]]
            check_rejected(context, output, tables["rejected"], sum(count.read for count in counts))
            rejected += tables["rejected"]
            all_counts += counts
    if not all_counts:
        return Output(checks=[Check(name="few_rejected_rows", passed=True, message="No exposures have arrived yet.")])
    add_row_counts(output, "exposures", all_counts)
    output.checks = [min(output.checks, key=lambda check: check.passed)]
    return output


def _exposures_as_log(exposures: Exposures, log: Log) -> Log:
    """They are read as a log is, with the arm as the event's type and the position as its value."""
    roles = exposures.columns
    item = roles.item or roles.user  # a log must have one. Without its own column it is never used.
    columns = EventColumns(user=roles.user, time=roles.time, item=item, event=roles.variant, value=roles.position)
    keys = {name: getattr(exposures, name) for name in Source.model_fields}
    time_format = exposures.time_format or log.time_format
    return log.model_copy(update=keys | {"columns": columns, "events": exposures.arms, "time_format": time_format})
