"""The user's tables: the log, the items, the users and further tests."""

from recsys_pipeline.logs.items import Listing, read_items, read_users
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.markdown import bar_chart
from recsys_pipeline.pipeline.parsing import LogFacts, add_row_counts, check_rejected, parse_log
from recsys_pipeline.pipeline.stage import NoFacts, Output, stage
from recsys_pipeline.sql import connect, literal, parquet, stream
from recsys_pipeline.store.manifest import StoredFile
from recsys_pipeline.study.sources import FurtherTest, Log

REJECTED_CHECK = {"few_rejected_rows": "The share of unreadable rows is at most log.max_rejected_share."}
CHARTED_WEEKS = 53


@stage("study", "logs", checks=REJECTED_CHECK)
def log_files(context: Context, key: str) -> Output[LogFacts]:
    """The log's files, parsed and cut into weeks. It decides which weeks and folds there are."""
    facts, tables, counts = parse_log(context, context.study.log)
    events = {week: sum(file.rows for file in tables[f"_{week}"]) for week in facts.weeks}
    output = Output({**tables}, facts, notes={"files": len(tables["rejected"]), "rows left out": facts.left_out})
    output.notes["events by week"] = bar_chart({week: events[week] for week in facts.weeks[-CHARTED_WEEKS:]})
    check_rejected(context, output, tables["rejected"], sum(events.values()))
    add_row_counts(output, "log", counts)
    return output


@stage("study", "logs", checks=REJECTED_CHECK, applies=lambda study: study.items is not None)
def items(context: Context, key: str) -> Output[NoFacts]:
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


@stage("study", "logs", checks=REJECTED_CHECK, applies=lambda study: study.users is not None)
def users(context: Context, key: str) -> Output[NoFacts]:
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


@stage("study", "logs", checks=REJECTED_CHECK, applies=lambda study: bool(study.tests))
def further_tests(context: Context, key: str) -> Output[NoFacts]:
    """The rows of the random and dense tests that the study names in `[[tests]]`."""
    rejected: list[StoredFile] = []
    output, selects, all_counts = Output[NoFacts]({"rejected": rejected}), [], []
    for test in context.study.tests:
        facts, tables, counts = parse_log(context, _as_log(test, context.study.log))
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


def _as_log(test: FurtherTest, log: Log) -> Log:
    """A further test is read like the log, with the log's columns unless it has its own."""
    keys = test.model_dump(exclude={"kind"})
    if test.columns:
        keys["columns"] = test.columns
    else:
        keys |= {"columns": log.columns, "derive": test.derive or log.derive, "extra": test.extra or log.extra}
        keys["missing"] = test.missing or log.missing
    return log.model_copy(update=keys)
