"""The log by week, with its sessions."""

from datetime import date

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.sessions import sessions_sql
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.sources import log_files, raw_events, sessions
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.sql import parquet, reader, stream


@stage(raw_events, "logs", inputs=[log_files])
def build_raw_events(context: Context, key: str) -> Output[NoFacts]:
    """One week's events from all files. The first partition also holds the distant past."""
    log = context.read(log_files)
    if not (weeks := context.weeks_in(key)):
        raise UserError(f"the log has no partition '{key}'. Materialize log_files to refresh the weeks.")
    return Output({"raw_events": [file for week in weeks for file in log.files(f"_{week}")]})


@stage(sessions, "logs", inputs=[raw_events])
def build_sessions(context: Context, key: str) -> Output[NoFacts]:
    """One week's events with their sessions: the table `events`. A session keeps its id across weeks."""
    log = context.study.log
    has_ids = bool(log.columns.session) or any("columns" in keys for keys in log.by_file.values())
    # A session that the gap decides began at most a week ago. An id from the log may come back after any pause.
    earlier_weeks = context.partitions_before(key, None if has_ids else 1)
    earlier = [path for week in earlier_weeks for path in context.read(raw_events, week).paths("raw_events")]
    query = sessions_sql(
        parquet(context.read(raw_events, key).paths("raw_events")),
        parquet(earlier) if earlier else None,
        None if key == ALL else log.moment(date.fromisoformat(key)),
        log.session_gap,
        has_ids,
    )
    with reader() as db:
        return Output({"events": [context.write("events", stream(db, query))]})
