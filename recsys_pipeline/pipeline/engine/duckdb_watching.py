"""Noticing that a query on a DuckDB file would give other rows. Even a reader locks the file's writer out.

So a run, which opens the file anyway, records which other files the query reads, and sensors look at the sizes and
times of them all. Only where those cannot be known does a sensor run the query, seldom, and while the file is still.
"""

from time import time as now

from pydantic import BaseModel

from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.locations import matching_versions
from recsys_pipeline.logs.query_files import outside_paths, path_versions
from recsys_pipeline.pipeline.engine.local_files import source_versions
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.study.sources import Source

SURVEYS = "_duckdb_surveys"
SECONDS_BETWEEN_SCANS = 600


class Survey(BaseModel):
    """What was learnt when the file was last opened."""

    file: str = ""  # its version then
    paths: list[str] = []
    checksum: str | None = None  # of the query's rows, where the paths do not tell all
    time: float = 0.0


def duckdb_versions(project: Project, source: Source, for_a_run: bool) -> object:
    # Taken before the file is opened, so that a view which is redefined meanwhile counts as a change.
    file = fingerprint([matching_versions(source.path[0] + suffix, ["*"]) for suffix in ("", ".wal")])
    key = fingerprint(source.path, source.query, source.roles.get("time"))
    survey = Survey.model_validate((project.store.manifest(SURVEYS, key) or Manifest()).details)
    is_due = survey.checksum is not None and survey.file == file and now() - survey.time >= SECONDS_BETWEEN_SCANS
    if for_a_run or is_due:
        paths = outside_paths(source)
        checksum = fingerprint(source_versions(source)) if paths is None else None
        survey = Survey(file=file, paths=paths or [], checksum=checksum, time=now())
        with project.locked():
            project.store.publish(SURVEYS, key, Manifest(details=survey.model_dump()))
    return [file, path_versions(survey.paths), survey.checksum]
