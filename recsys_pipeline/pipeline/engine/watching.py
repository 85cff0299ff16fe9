"""Noticing that a study's files or models were written, without reading its tables."""

import json

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.hashing.opened import Opened, digest_of
from recsys_pipeline.models.core.user_models import is_users_family
from recsys_pipeline.pipeline.engine.context import OPENED_FILE, Context
from recsys_pipeline.pipeline.engine.duckdb_watching import duckdb_versions
from recsys_pipeline.pipeline.engine.local_files import source_versions
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.study.inputs import sources_of
from recsys_pipeline.study.section import as_list
from recsys_pipeline.study.sources import Source

SEEN = "_seen"


def watched_versions(project: Project, for_a_run: bool = False) -> dict[str, str]:
    """A token for the online results, and one for all else: the study, its tables, the user's code and ours."""

    def versions(source: Source) -> object:
        return duckdb_versions(project, source, for_a_run) if source.is_duckdb else source_versions(source)

    study, context = project.study, Context(project)
    others = list(sources_of(study.model_copy(update={"online": None}), str(project.study_path.parent)))
    online = [source for source in watched_sources(project) if source not in others]
    code = context.model_versions(), context.metric_versions(), context.code()
    # Only a run learns which files are opened. So the token has those that have changed, and a run leaves none.
    changed = {} if for_a_run else _changed_since_opened(project)
    return {
        "log": fingerprint(study, [*map(versions, others)], code, changed),
        "online": fingerprint([*map(versions, online)]),
    }


def opened_files(project: Project) -> list[tuple[str, str]]:
    """Each file that a user's code has opened for a current result, with the hash of the answer that it got."""
    families = [str(family) for grid in project.study.models for family in as_list(grid.get("family"))]
    if not (project.study.evaluation.metrics or any(map(is_users_family, families))):
        return []
    reads = {read for manifest in project.manifests().values() for read in manifest.reads.items()}
    return [(json.loads(asked)[1], answer) for asked, answer in reads if asked.startswith(f'["{OPENED_FILE}"')]


def _changed_since_opened(project: Project) -> Opened:
    return {path: digest_of(path) for path, answer in opened_files(project) if fingerprint(digest_of(path)) != answer}


def watched_sources(project: Project) -> list[Source]:
    return list(sources_of(project.study, str(project.study_path.parent)))


def is_known_to_be_current(project: Project) -> bool:
    """The token of a query on a DuckDB file may rest on a checksum that is minutes old."""
    has_duckdb = any(source.is_duckdb for source in watched_sources(project))
    return not has_duckdb and last_seen(project) == watched_versions(project)


def note_seen(project: Project, versions: dict[str, str]) -> None:
    """Record the versions with which a whole update has ended. The planner forgets them when it changes a result."""
    if last_seen(project) != versions:
        project.store.publish(SEEN, ALL, Manifest(details=versions))


def last_seen(project: Project) -> dict[str, str]:
    return (project.store.manifest(SEEN, ALL) or Manifest()).details


def forget_seen(project: Project) -> None:
    project.store.revoke(SEEN, ALL)
