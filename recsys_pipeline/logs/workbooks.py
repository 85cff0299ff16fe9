"""A sheet of an Excel workbook as CSV, so that it is read by the same rules."""

import csv
import warnings
from contextlib import closing
from typing import Any

from recsys_pipeline.errors import UserError, suggest

WORKBOOKS = {".xlsx", ".xlsm"}
EXACT_BELOW = 1e15  # Excel keeps 15 digits of a number


def write_sheet(path: str, name: str, sheet: str | None, output: str) -> None:
    """Each row keeps its number as its line. A formula gives the value that was saved with it."""
    from openpyxl import load_workbook

    warnings.filterwarnings("ignore", module="openpyxl")  # they concern styles
    try:
        with open(path, "rb") as file, closing(load_workbook(file, read_only=True, data_only=True)) as workbook:
            rows = [list(map(_as_text, row)) for row in _chosen(workbook, name, sheet).values]
    except (UserError, OSError):
        raise
    except Exception as error:  # openpyxl passes on whatever its readers of ZIP and XML raise
        raise UserError(
            f"{name}: it is no workbook that can be read ({error}). Save it again as .xlsx or CSV."
        ) from None
    width = max(map(len, rows), default=0)
    with open(output, "w", encoding="utf-8", newline="") as copy:
        csv.writer(copy).writerows(row + [""] * (width - len(row)) for row in rows)


def _chosen(workbook: Any, name: str, wanted: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # some programs state a size that leaves rows out
    if wanted is not None:
        if wanted not in sheets:
            raise UserError(f"{name}: there is no sheet '{wanted}'. {suggest(wanted, sheets)}")
        return sheets[wanted]
    filled = [
        title for title, sheet in sheets.items() if sheet.sheet_state == "visible" and any(map(any, sheet.values))
    ]
    if len(filled) > 1:
        raise UserError(f"{name}: it has the sheets {', '.join(filled)}. Name one with `sheet`, or --sheet.")
    return sheets[filled[0]] if filled else workbook.worksheets[0]


def _as_text(value: Any) -> str:
    if isinstance(value, int | float) and abs(value) >= EXACT_BELOW:
        return f"{value:.5E}"  # as Excel shows it, so that it is refused as an id
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "" if value is None else " ".join(str(value).splitlines())
