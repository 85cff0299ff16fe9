"""Folds, with the checks that guard training."""

import pyarrow as pa

from recsys_pipeline.logs.items import NO_ITEMS, NO_USERS
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.folds import CHOOSE_FOLDS, FoldFacts, folds
from recsys_pipeline.pipeline.results.sources import further_tests, items, sessions, users
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.checks import check_known_targets, check_leakage, thin_window_warnings
from recsys_pipeline.splits.cutting import cut_fold, fold_queries
from recsys_pipeline.splits.impressions import impression_queries
from recsys_pipeline.splits.relevance import relevance_columns_sql, relevance_warnings, weight_sql
from recsys_pipeline.splits.rules import define_items, rule_warnings
from recsys_pipeline.sql import Connection, connect, literal, parquet, scalar, stream
from recsys_pipeline.study.split import Split

CHECKS = {
    "leakage_free": "Every training event precedes the cutoff, and every target follows its query.",
    "known_target_counts": "Known and unknown queries add up, and at least split.min_known_queries are known.",
}


@stage(folds, "folds", inputs=[sessions, items, users, further_tests], checks=CHECKS)
def build_folds(context: Context, key: str) -> Output[FoldFacts]:
    """Training events, and the queries and targets of the period that follows them.

    A fold that fails a check is never stored, so nothing can train on it, however the run was started.
    """
    study, window = context.study, context.window(key)
    split = Split.model_validate(study.split.model_dump(exclude=CHOOSE_FOLDS))
    with connect() as db:
        define_inputs(db, context, window)
        counts = cut_fold(db, split, window)
        checks = [check_leakage(db, split, window), check_known_targets(db, split, counts)]
        warnings = thin_window_warnings(db, window) + relevance_warnings(db, study.relevance) + rule_warnings(counts)
        queries = dict(fold_queries(db, key))
        if study.rankers:
            queries |= dict(impression_queries(db, window, study.impressions.labels))
            counts["test_impressions"] = scalar(db, "SELECT count(*) FROM impressions WHERE NOT learnt")
        tests = scalar(db, "SELECT list(DISTINCT test ORDER BY test) FROM targets") or []
        tables = {table: [context.write(table, stream(db, query))] for table, query in queries.items()}
    summary = pa.Table.from_pylist([{"fold": key, "role": window.role, **counts}])
    for name, moment in (("test_start", window.start), ("test_end", window.end)):
        summary = summary.append_column(name, pa.array([moment], pa.timestamp("us", "UTC")))
    new_for_days = study.rules.new_for_days if study.log.columns.time else None
    facts = FoldFacts(split=split, relevance=study.relevance, tests=tests, new_for_days=new_for_days)
    return Output({"folds": summary, **tables}, facts, checks=checks, warnings=warnings, notes={**counts})


def define_inputs(db: Connection, context: Context, window: Window) -> None:
    """The views that `cut_fold` reads."""
    study = context.study
    weights = relevance_columns_sql(study.relevance, study.split)
    # A window that ends before the log begins takes any week, for its columns, and then fails its checks.
    weeks = context.partitions_before(window.end.date().isoformat() if window.end else None, None)
    weeks = weeks or context.partitions_before(None, 1)
    events = parquet([path for week in weeks for path in context.read(sessions, week).paths("events")])
    # Rows that were only shown and ignored are no seen items. Rankers need them, as their negatives.
    is_ignored = "false"
    if study.impressions.from_log and not study.rankers and window.start:
        is_ignored = f"{weight_sql(study.relevance)} = 0 AND item_id NOT NULL AND time < {literal(window.start)}"
    db.execute(f"CREATE VIEW log AS SELECT *, {weights} FROM {events} WHERE NOT ({is_ignored})")
    if study.tests:
        tests = parquet(context.read(further_tests).paths("test_events"))
        db.execute(f"CREATE VIEW test_log AS SELECT *, {weights} FROM {tests}")
    else:
        db.execute("CREATE VIEW test_log AS FROM log LIMIT 0")
    db.register("item_table", context.read(items).table("items") if study.items else NO_ITEMS)
    define_items(db, window.start)
    db.register("user_features", context.read(users).table("users") if study.users else NO_USERS)
