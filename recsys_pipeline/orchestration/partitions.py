"""Weeks and folds as Dagster partitions.

They are dynamic because the log decides them: a new week needs no reload, and a log from years ago has no
empty weeks up to today.
"""

from datetime import date, timedelta

import dagster as dg

from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.store.manifest import Scope

OLDER_FOLDS = 104

PARTITIONS: dict[Scope, dg.DynamicPartitionsDefinition] = {
    "week": dg.DynamicPartitionsDefinition(name="weeks"),
    "fold": dg.DynamicPartitionsDefinition(name="folds"),
}


def register_partitions(project: Project, instance: dg.DagsterInstance) -> None:
    """Make Dagster's keys those of the log, in order. Earlier folds stay, for their history."""
    for scope, definition in PARTITIONS.items():
        assert definition.name
        known = list(instance.get_dynamic_partitions(definition.name))
        wanted = sorted({*project.keys(scope), *([*known, *_older_folds(project)] if scope == "fold" else [])})
        # Dagster lists keys in the order in which they were added, so all after the first difference go in again.
        same = next((at for at, pair in enumerate(zip(known, wanted, strict=False)) if len({*pair}) > 1), len(wanted))
        for key in known[same:]:
            instance.delete_dynamic_partition(definition.name, key)
        if known != wanted:
            instance.add_dynamic_partitions(definition.name, wanted)


def _older_folds(project: Project) -> list[str]:
    """The windows before the study's own that have a week to train on. Only a backfill builds them."""
    weeks, folds, split = project.keys("week"), project.keys("fold"), project.study.split
    if not (split.has_windows and weeks and folds):
        return []
    first, length = date.fromisoformat(folds[0]), timedelta(weeks=split.window_weeks)
    return [key for back in range(1, OLDER_FOLDS + 1) if (key := (first - back * length).isoformat()) > weeks[0]]
