"""Noticing that the user's files were written, without reading them."""

from recsys_pipeline.locations import matching_files, version_of
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.fingerprint import fingerprint
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.study.sources import Source

SEEN = "_seen"


def file_versions(project: Project) -> dict[str, str]:
    """A token for the log with its companions, and one for the online results."""
    study = project.study
    groups: dict[str, list[Source]] = {
        "log": [source for source in (study.log, study.items, study.users, *study.tests) if source],
        "online": [Source(path=study.online.path)] if study.online and study.online.path else [],
    }
    return {
        name: fingerprint(
            {file: version_of(file) for own in sources for path in own.path for file in matching_files(path, own.files)}
        )
        for name, sources in groups.items()
    }


def note_seen(project: Project, versions: dict[str, str]) -> None:
    """Record the versions with which a whole run has ended."""
    if last_seen(project) != versions:
        project.store.publish(SEEN, ALL, Manifest(details=versions))


def last_seen(project: Project) -> dict[str, str]:
    return (project.store.manifest(SEEN, ALL) or Manifest()).details
