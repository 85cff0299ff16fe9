"""Folds, with the checks that guard training."""

import pyarrow as pa

from recsys_pipeline.logs.items import NO_ITEMS, NO_USERS
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.checks import check_known_targets, check_leakage
from recsys_pipeline.splits.cutting import cut_fold, fold_queries
from recsys_pipeline.splits.impressions import impression_queries
from recsys_pipeline.splits.relevance import weight_sql
from recsys_pipeline.sql import Connection, connect, parquet, scalar, stream
from recsys_pipeline.store.manifest import Manifest

CHECKS = {
    "leakage_free": "Every training event precedes the cutoff, and every target follows its query.",
    "known_target_counts": "Known and unknown queries add up, and at least split.min_known_queries are known.",
}


def _weeks(project: Project, key: str) -> list[str]:
    end = project.window(key).end
    return [week for week in project.weeks() if end is None or week < end.date().isoformat()] or [*project.weeks()][:1]


def _split(project: Project) -> dict[str, object]:
    """The keys that shape one fold, as opposed to choosing which folds there are."""
    return project.study.split.model_dump(exclude={"folds", "holdout", "last_window", "sealed"}, mode="json")


def _settings(project: Project, key: str) -> object:
    study = project.study
    return project.window(key), _split(project), study.relevance, bool(study.rankers), study.impressions.labels


def define_inputs(db: Connection, project: Project, key: str) -> None:
    """The views that `cut_fold` reads."""
    study, store = project.study, project.store
    events = parquet(store.paths([project.require("sessions", week) for week in _weeks(project, key)], "events"))
    tests = parquet(store.paths([project.require("further_tests")], "test_events")) if study.tests else None
    weight = weight_sql(study.relevance)
    db.execute(f"CREATE VIEW log AS SELECT *, {weight} AS weight FROM {events}")
    db.execute(
        "CREATE VIEW test_log AS " + (f"SELECT *, {weight} AS weight FROM {tests}" if tests else "FROM log LIMIT 0")
    )
    db.register("items", project.table("items", "items") if study.items else NO_ITEMS)
    db.register("user_features", project.table("users", "users") if study.users else NO_USERS)


@stage(
    "fold",
    "folds",
    deps=["sessions", "items", "users", "further_tests"],
    checks=CHECKS,
    weeks=_weeks,
    settings=_settings,
)
def folds(project: Project, key: str) -> Manifest:
    """Training events, and the queries and targets of the period that follows them.

    A fold that fails a check is never stored, so nothing can train on it, however the run was started.
    """
    split, window = project.study.split, project.window(key)
    with connect() as db:
        define_inputs(db, project, key)
        counts = cut_fold(db, split, window)
        checks = [check_leakage(db, split, window), check_known_targets(db, split, counts)]
        tables = dict(fold_queries(db, key))
        if project.study.rankers:
            tables |= dict(impression_queries(db, window, project.study.impressions.labels))
            counts["test_impressions"] = scalar(db, "SELECT count(*) FROM impressions WHERE NOT learnt")
        tests = scalar(db, "SELECT list(DISTINCT test ORDER BY test) FROM targets") or []
        manifest = Manifest(checks=checks, details={"split": _split(project), "tests": tests, **counts})
        summary = pa.Table.from_pylist([{"fold": key, "role": window.role, **counts}])
        for name, moment in (("test_start", window.start), ("test_end", window.end)):
            summary = summary.append_column(name, pa.array([moment], pa.timestamp("us", "UTC")))
        manifest.add("folds", project.store.write("folds", summary))
        for table, query in tables.items():
            manifest.add(table, project.store.write(table, stream(db, query)))
    return manifest
