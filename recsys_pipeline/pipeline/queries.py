"""A user's SQL over a study's tables."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.caveats import caveats
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.results.database import database
from recsys_pipeline.sql import stream


@contextmanager
def query_tables(
    project: Project, sql: str, history: bool = False, warn: Callable[[str], None] = warnings.warn
) -> Iterator[pa.RecordBatchReader]:
    """The rows. `warn` is told where they may be partial or out of date."""
    doubts = caveats(project, history)
    if not (tables := list(project.table_files(history))):
        raise UserError(f"{project.store.location} holds no results. Run `recsys run` first, with the same --store.")
    for doubt in doubts:
        warn(doubt)
    # Opening a table verifies its files, so only those that the query names are opened, if it names any.
    named = set(tables) & set(re.findall(r"\w+", sql.lower()))
    with database(project, named or tables, history) as db:
        try:
            yield stream(db, sql)
        except duckdb.Error as error:
            raise UserError(f"{error}\nThe tables are: {', '.join(tables)}.") from None
