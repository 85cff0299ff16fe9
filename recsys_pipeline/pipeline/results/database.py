"""The study's tables in DuckDB."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.sql import Connection, connect, identifier, parquet
from recsys_pipeline.store.manifest import StoredFile

INPUTS = {"raw_events", "events", "rejected", "items", "users", "test_events", "seal", "seal_log"}
NAMES_A_VARIANT = ("variant", "other", "winner")


@contextmanager
def database(project: Project, tables: Collection[str] | None = None, history: bool = False) -> Iterator[Connection]:
    """A view for each table, or for those named. Opening a table verifies its files."""
    files = project.table_files(history)
    wanted = {table: stored for table, stored in files.items() if tables is None or table in tables}
    with connect(project.study.log.timezone) as db:
        define_views(db, wanted, (project.table_files() if history else files).get("seal", []), project.store.path)
        yield db


def define_views(
    db: Connection,
    tables: Mapping[str, Sequence[StoredFile]],
    seal: Sequence[StoredFile],
    path_of: Callable[[StoredFile], str],
) -> None:
    for table, files in tables.items():
        rows = parquet([path_of(file) for file in files])
        if seal and table not in INPUTS:
            rows = _labelled(db, rows, parquet([path_of(file) for file in seal]))
        db.execute(f"CREATE VIEW {identifier(table)} AS FROM {rows}")


def _labelled(db: Connection, rows: str, seal: str) -> str:
    """Once a sealed holdout is open, every result says whether it rests on anything that was not frozen."""
    frozen = f"(SELECT variant FROM {seal} WHERE variant NOT NULL AND NOT exploratory)"
    named = [f"{name} NOT IN {frozen}" for name in db.sql(f"FROM {rows}").columns if name in NAMES_A_VARIANT]
    label = " OR ".join(named) or f"(SELECT bool_or(exploratory) FROM {seal})"
    return f"(SELECT *, {label} AS exploratory FROM {rows})"
