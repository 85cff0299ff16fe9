"""Noticing that a study's files or models were written, without reading its tables."""

from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.inputs import source_versions
from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.fingerprint import fingerprint
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.study.sources import Source

SEEN = "_seen"


def watched_versions(project: Project) -> dict[str, str]:
    """A token for the online results, and one for all else: the study, its tables, its models and the code."""
    study, context = project.study, Context(project)
    sections = [*dict(study).values(), *study.tests]
    files = [source_versions(section) for section in sections if isinstance(section, Source)]
    online = source_versions(Source(path=study.online.path)) if study.online and study.online.path else {}
    return {"log": fingerprint(study, files, context.model_versions(), context.code()), "online": fingerprint(online)}


def note_seen(project: Project, versions: dict[str, str]) -> None:
    """Record the versions with which every result is up to date."""
    if last_seen(project) != versions:
        project.store.publish(SEEN, ALL, Manifest(details=versions))


def last_seen(project: Project) -> dict[str, str]:
    return (project.store.manifest(SEEN, ALL) or Manifest()).details


def forget_seen(project: Project) -> None:
    project.store.revoke(SEEN, ALL)
