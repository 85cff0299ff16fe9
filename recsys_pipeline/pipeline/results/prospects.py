"""What a study knows about its next test: the forecast, the variants that have no case, and the log's traffic."""

from datetime import date, timedelta

from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.experiments import why_not_interleaved
from recsys_pipeline.pipeline.results.forecast import forecast, load_forecast
from recsys_pipeline.pipeline.results.sources import log_files, sessions
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.splits.relevance import outcome_sql
from recsys_pipeline.sql import parquet, reader, row
from recsys_pipeline.verdict.shortlist import Prospects
from recsys_pipeline.verdict.traffic import WeeklyUsers

WEEK = timedelta(weeks=1)
WEEKS_COUNTED = 4


def load_prospects(context: Context) -> Prospects:
    last_day = context.read(log_files).facts.last_day
    foreseen, overlaps = load_forecast(context) or (None, None)
    return Prospects(
        forecast=foreseen,
        overlaps=overlaps,
        without_case=context.read(forecast).facts.without_case,
        only_split=[one.id for one in load_variants(context, "recommender") if why_not_interleaved(context, one)],
        weekly_users=_weekly_users(context, last_day) if last_day else None,
        first_monday=last_day + WEEK - timedelta(days=last_day.weekday()) if last_day else None,
    )


def _weekly_users(context: Context, last_day: date) -> WeeklyUsers | None:
    weeks = context.partitions_before((last_day - WEEK + timedelta(days=2)).isoformat(), WEEKS_COUNTED)
    if not (weeks := [week for week in weeks if len(context.weeks_in(week)) == 1]):
        return None
    converts = outcome_sql(context.study.relevance, context.study.split)
    counts = f"SELECT count(DISTINCT user_id), count(DISTINCT user_id) FILTER ({converts}) FROM"
    with reader() as db:
        by_week = [row(db, f"{counts} {parquet(context.read(sessions, week).paths('events'))}") for week in weeks]
    return WeeklyUsers(*(sum(column) / len(weeks) for column in zip(*by_week, strict=True)))
