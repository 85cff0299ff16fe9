"""Reading the files of `[online]`."""

from collections.abc import Mapping
from pathlib import PurePath

import pandas as pd

from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.columns import Columns, column_names
from recsys_pipeline.experiments.results_table import Results, is_total, read_results
from recsys_pipeline.logs.reader import open_table
from recsys_pipeline.sql import Connection, arrow, connect, identifier
from recsys_pipeline.study.online import RESULT_ROLES, Online


def read_results_files(files: Mapping[str, str], online: Online) -> Results:
    """`files` gives each file's local path. Errors and notes begin with where the results are."""
    where = online.label
    try:
        with connect() as db:
            read = [_rows(db, name, path, online.for_file(name), len(files) > 1) for name, path in files.items()]
        frames, delimiters = zip(*read, strict=True)
        columns = Columns(pd.concat(frames), online.columns, online.decimal, "," if ";" in delimiters else ".")
        results = read_results(columns, online.outcome, online.running_totals)
    except UserError as error:
        raise UserError(str(error) if str(error).startswith((where, *files)) else f"{where}: {error}") from None
    return Results(results.experiments, [f"{PurePath(where).name}: {note}" for note in results.notes])


def _rows(
    db: Connection, name: str, path: str, online: Online, is_one_of_many: bool
) -> tuple[pd.DataFrame, str | None]:
    """All its cells as text, and its delimiter."""
    with open_table(db, path, online, [*online.columns.values(), *RESULT_ROLES], name) as table:
        names = column_names(list(table.columns), online.columns)
        roles = {column: role for role, column in names.items()}
        cells = ", ".join(
            f"{table.role(roles.get(column, ''), column)} AS {identifier(column)}" for column in table.columns
        )
        rows = arrow(db, f"SELECT {cells}, _row, _shape FROM source WHERE _wanted ORDER BY _row").to_pandas()
    rows = rows[~rows.iloc[:, 0].fillna("").astype(str).str.startswith("#")]
    rows.index = [f"{PurePath(name).name + ' ' if is_one_of_many else ''}line {line}" for line in rows.pop("_row")]
    for place, fault in rows.pop("_shape").dropna().items():
        # Reports put the label of their total in a cell that has no column.
        if not (fault.startswith("more than") and is_total(rows[names["variant"]].fillna("")[place])):
            raise UserError(f"{place}: {fault}. Mend or remove that row.")
    # Files may spell a column in different ways.
    spelled = {column: online.columns.get(role, role) for column, role in roles.items()} if is_one_of_many else {}
    return rows.rename(columns=spelled), table.scan.delimiter
