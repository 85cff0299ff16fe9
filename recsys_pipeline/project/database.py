"""The study's tables in DuckDB."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from recsys_pipeline.project.project import Project
from recsys_pipeline.sql import Connection, connect, identifier, parquet


@contextmanager
def database(project: Project, tables: Collection[str] | None = None, history: bool = False) -> Iterator[Connection]:
    """A view for each table, or for those named, over the files of every asset that adds to it."""
    manifests = list(project.manifests(history).values())
    with connect(project.study.log.timezone) as db:
        for table in table_names(project, history) if tables is None else tables:
            if paths := project.store.paths(manifests, table):
                db.execute(f"CREATE VIEW {identifier(table)} AS FROM {parquet(paths)}")
        yield db


def table_names(project: Project, history: bool = False) -> list[str]:
    names = {table for manifest in project.manifests(history).values() for table in manifest.tables}
    return sorted(name for name in names if not name.startswith("_"))
