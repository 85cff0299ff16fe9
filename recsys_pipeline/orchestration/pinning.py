"""Keeping a backfill's partitions for as long as it goes on.

Each of its runs loads the definitions anew. If the first finds that the log has lost some weeks, the later ones would
be asked for partitions that their definitions lack, and Dagster would fail them.
"""

from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.manifest import Manifest

PINNED = "_pinned_partitions"


def pinned(project: Project) -> dict[str, list[str]]:
    """By asset."""
    return (project.store.manifest(PINNED, ALL) or Manifest()).details


def pin(project: Project, partitions: dict[str, list[str]]) -> None:
    if pinned(project) != partitions:
        with project.locked():
            project.store.publish(PINNED, ALL, Manifest(details=partitions))


def unpin(project: Project) -> None:
    if pinned(project):
        with project.locked():
            project.store.revoke(PINNED, ALL)
