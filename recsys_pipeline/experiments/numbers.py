"""Numbers as platforms and spreadsheets write them: 120,000 and 120.000, 2,5 and 2.5, $95 and 2%."""

import re
from collections.abc import Iterable

import pandas as pd

SPACING = "[\\s\u00a0\u202f'\u2019]"  # between thousands, whatever the decimal mark is
CURRENCY = "[$€£¥₹]"
OTHER_MARK = {".": ",", ",": "."}
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


class AmbiguousNumberError(ValueError):
    """Its mark may part thousands or decimals, and nothing else in the file tells which."""


def bare(cells: pd.Series) -> pd.Series:
    """Text without what surrounds the digits."""
    text = cells.astype("string").str.lower().str.replace("\u2212", "-").str.replace(CURRENCY, "", regex=True)
    return text.str.strip().str.replace(rf"(\d){SPACING}(\d\d\d)", r"\1\2", regex=True).replace(TRUTHS)


def decimal_mark(counts: Iterable[str], amounts: Iterable[str], usual: str) -> str:
    """The file's decimal mark, from its `bare` cells. `usual` is the one that goes with its delimiter.

    >>> decimal_mark(["120.000", "2.400"], [], "."), decimal_mark(["900"], ["0,025"], ".")
    (',', ',')
    """
    counts, amounts = set(counts), set(amounts)
    for cell in sorted(counts | amounts):
        if marks := re.findall("[.,]", cell):
            if len(marks) > 1 and len(set(marks)) == 1:
                return OTHER_MARK[marks[0]]
            if not _is_grouped(cell, marks[-1]):
                return marks[-1]
    for mark in OTHER_MARK:
        if grouped := [cell for cell in counts if _is_grouped(cell, mark)]:
            # A count has no decimals, unless all were written with three zeros, or other large ones have no mark.
            may_be_decimals = all(cell.endswith(f"{mark}000") for cell in counts) or any(
                cell.isdigit() and len(cell) > 3 for cell in counts
            )
            if mark == usual and may_be_decimals:
                raise AmbiguousNumberError(min(grouped))
            return OTHER_MARK[mark]
    if unclear := [cell for cell in amounts if _is_grouped(cell, OTHER_MARK[usual])]:
        raise AmbiguousNumberError(min(unclear))
    return usual


def parsed(cells: pd.Series, decimal: str) -> pd.Series:
    """Of `bare` cells. NaN where one is no number."""
    thousands = OTHER_MARK[decimal]
    is_percent = cells.str.endswith("%").fillna(False)
    text = cells.str.removesuffix("%").str.strip()
    is_grouped = text.str.fullmatch(rf"[-+]?[1-9]\d?\d?(\{thousands}\d\d\d)+(\{decimal}\d+)?").fillna(False)
    text = text.mask(is_grouped, text.str.replace(thousands, ""))
    text = text.mask(text.str.contains(thousands, regex=False).fillna(False)).str.replace(decimal, ".")
    numbers = pd.to_numeric(text, errors="coerce").astype(float)
    return numbers.mask(is_percent, numbers / 100)


def _is_grouped(cell: str, mark: str) -> bool:
    return re.fullmatch(rf"[-+]?[1-9]\d?\d?\{mark}\d\d\d", cell) is not None
