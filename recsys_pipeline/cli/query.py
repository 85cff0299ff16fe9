"""`recsys query`."""

from typing import Annotated

import typer

from recsys_pipeline.cli.options import StoreOption, StudyArgument


def query(
    study: StudyArgument,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="DuckDB's SQL. Try `SHOW TABLES`.", show_default=False)],
    store: StoreOption = None,
    history: Annotated[bool, typer.Option("--history", help="Include earlier and backfilled folds.")] = False,
) -> None:
    """Run SQL over the study's tables. Prints CSV when piped."""
    from recsys_pipeline.cli.output import print_rows, warn
    from recsys_pipeline.pipeline.engine.project import Project
    from recsys_pipeline.pipeline.queries import query_tables

    with query_tables(Project(study, store), sql, history, warn) as rows:
        print_rows(rows)
