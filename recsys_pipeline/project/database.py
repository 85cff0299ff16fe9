"""The study's tables in DuckDB."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from recsys_pipeline.project.project import Project
from recsys_pipeline.sql import Connection, connect, identifier, parquet

INPUTS = {"raw_events", "events", "rejected", "items", "users", "test_events", "seal", "seal_log"}
NAMES_A_VARIANT = ("variant", "other", "winner")


@contextmanager
def database(project: Project, tables: Collection[str] | None = None, history: bool = False) -> Iterator[Connection]:
    """A view for each table, or for those named, over the files of every asset that adds to it."""
    manifests = list(project.manifests(history).values())
    seal = project.store.paths(project.manifests().values(), "seal")
    with connect(project.study.log.timezone) as db:
        for table in table_names(project, history) if tables is None else tables:
            if paths := project.store.paths(manifests, table):
                rows = parquet(paths)
                if seal and table not in INPUTS:
                    rows = _labelled(db, rows, parquet(seal))
                db.execute(f"CREATE VIEW {identifier(table)} AS FROM {rows}")
        yield db


def _labelled(db: Connection, rows: str, seal: str) -> str:
    """Once a sealed holdout is open, every result says whether it rests on anything that was not frozen."""
    frozen = f"(SELECT variant FROM {seal} WHERE variant NOT NULL AND NOT exploratory)"
    named = [f"{name} NOT IN {frozen}" for name in db.sql(f"FROM {rows}").columns if name in NAMES_A_VARIANT]
    label = " OR ".join(named) or f"(SELECT bool_or(exploratory) FROM {seal})"
    return f"(SELECT *, {label} AS exploratory FROM {rows})"


def table_names(project: Project, history: bool = False) -> list[str]:
    names = {table for manifest in project.manifests(history).values() for table in manifest.tables}
    return sorted(name for name in names if not name.startswith("_"))
