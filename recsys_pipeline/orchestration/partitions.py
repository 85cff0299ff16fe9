"""Weeks and folds as Dagster partitions.

They are dynamic because the log decides them: a new week needs no reload, and a log from years ago has no
empty weeks up to today.
"""

import dagster as dg

from recsys_pipeline.project.project import Project
from recsys_pipeline.store.manifest import Scope

PARTITIONS: dict[Scope, dg.DynamicPartitionsDefinition] = {
    "week": dg.DynamicPartitionsDefinition(name="weeks"),
    "fold": dg.DynamicPartitionsDefinition(name="folds"),
}


def register_partitions(project: Project, instance: dg.DagsterInstance) -> None:
    """Make Dagster's keys those of the log, in order. Earlier folds stay, for their history."""
    for scope, definition in PARTITIONS.items():
        assert definition.name
        known = list(instance.get_dynamic_partitions(definition.name))
        wanted = sorted({*project.keys(scope), *(known if scope == "fold" else [])})
        # Dagster lists keys in the order in which they were added, so all after the first difference go in again.
        same = next((at for at, pair in enumerate(zip(known, wanted, strict=False)) if len({*pair}) > 1), len(wanted))
        for key in known[same:]:
            instance.delete_dynamic_partition(definition.name, key)
        instance.add_dynamic_partitions(definition.name, wanted)
