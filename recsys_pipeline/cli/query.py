"""`recsys query`."""

import re
from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument
from recsys_pipeline.errors import UserError


def query(
    study: StudyArgument,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="DuckDB's SQL. Try `SHOW TABLES`.", show_default=False)],
    store: StoreOption = None,
    history: Annotated[bool, typer.Option("--history", help="Include earlier and backfilled folds.")] = False,
) -> None:
    """Run SQL over the study's tables. Prints CSV when piped."""
    import duckdb

    from recsys_pipeline.cli.output import print_rows
    from recsys_pipeline.pipeline.database import database
    from recsys_pipeline.pipeline.project import Project
    from recsys_pipeline.sql import stream

    project = Project(study, store)
    if not (tables := list(project.table_files(history))):
        raise UserError(f"{project.store.root} holds no results. Run `recsys run` first, with the same --store.")
    # Opening a table verifies its files, so only those that the query names are opened, if it names any.
    named = set(tables) & set(re.findall(r"\w+", sql.lower()))
    with database(project, named or tables, history) as db:
        try:
            print_rows(stream(db, sql))
        except duckdb.Error as error:
            raise UserError(f"{error}\nThe tables are: {', '.join(tables)}.") from None
