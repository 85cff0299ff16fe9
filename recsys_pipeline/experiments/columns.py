"""A table of results as checked columns. A column counts under its role's own name, or where `columns` names it."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats, Mask
from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.experiments.numbers import AmbiguousNumberError, bare, decimal_mark, parsed
from recsys_pipeline.logs.names import first_named
from recsys_pipeline.study.online import AMOUNT_ROLES, COUNT_ROLES, RESULT_ROLES

SAMPLED_CELLS = 1000  # of an unused column, to tell whether it holds numbers


class Columns:
    """The index of `rows` says where each row stands, for messages."""

    def __init__(
        self, rows: pd.DataFrame, stated: Mapping[str, str], decimal: str | None = None, usual_decimal: str = "."
    ) -> None:
        self.rows, self._decimal, self._usual_decimal = rows, decimal, usual_decimal
        self.names = column_names([str(name) for name in rows.columns], stated)

    def __contains__(self, role: str) -> bool:
        return role in self.names

    def text(self, role: str, default: str = "") -> list[str]:
        """A blank is empty."""
        if role not in self:
            return [default] * len(self.rows)
        cells = self.rows[self.names[role]]
        pairs = zip(cells.tolist(), cells.isna().tolist(), strict=True)
        return ["" if is_blank else str(cell).strip() for cell, is_blank in pairs]

    def numbers(self, role: str, may_be_blank: bool = False) -> Floats:
        """Finite, or NaN for a blank. A count is a whole number, and no count or deviation is negative."""
        if role not in self:
            return np.full(len(self.rows), np.nan)
        cells = self.rows[self.names[role]]
        values = cells if pd.api.types.is_numeric_dtype(cells) else parsed(bare(cells), self._decimal_mark())
        numbers = values.to_numpy(float, na_value=np.nan)
        is_sound, wanted = np.isfinite(numbers), "a number"
        if role in COUNT_ROLES:
            is_sound, wanted = is_sound & (numbers >= 0) & (numbers == np.round(numbers)), "a whole number, 0 or more"
        elif role.endswith("deviation"):
            is_sound, wanted = is_sound & (numbers >= 0), "a number, 0 or more"
        self.require(is_sound | (cells.isna().to_numpy() & may_be_blank), role, f"is not {wanted}. Mend that row.")
        return numbers

    def require(self, is_sound: Mask, role: str, complaint: str) -> None:
        if not is_sound.all():
            self.refuse(int(is_sound.argmin()), role, complaint)

    def refuse(self, row: int, role: str, complaint: str) -> NoReturn:
        cell = self.rows[self.names[role]].iloc[row]
        shown = "a blank" if pd.isna(cell) else f"'{cell}'"
        raise UserError(f"{self._place(row)}: {shown} in `{self.names[role]}` {complaint}")

    def others(self) -> list[Any]:
        """The columns that have no role."""
        return [name for name in self.rows.columns if str(name) not in self.names.values()]

    def unused_numbers(self) -> Iterator[str]:
        for name in self.others():
            cells = self.rows[name].dropna().head(SAMPLED_CELLS)
            if len(cells) and bare(cells).str.fullmatch(r"[-+]?[\d.,]*\d(e[-+]?\d+)?\s?%?").mean() > 0.5:
                yield str(name)

    def _place(self, row: int) -> str:
        place = self.rows.index[row]
        return place if isinstance(place, str) else f"row {place}"

    def _decimal_mark(self) -> str:
        def cells(roles: tuple[str, ...]) -> set[str]:
            columns = [self.rows[self.names[role]] for role in roles if role in self]
            texts = [column for column in columns if not pd.api.types.is_numeric_dtype(column)]
            return {cell for column in texts for cell in bare(column.dropna().drop_duplicates())}

        try:
            self._decimal = self._decimal or decimal_mark(cells(COUNT_ROLES), cells(AMOUNT_ROLES), self._usual_decimal)
        except AmbiguousNumberError as cell:
            cure = 'Write numbers without thousands marks, or set online.decimal to "." or ",".'
            raise UserError(f"the mark in '{cell}' may part thousands or decimals. {cure}") from None
        return self._decimal


def column_names(columns: list[str], stated: Mapping[str, str]) -> dict[str, str]:
    """Each role's column, where the table has one."""
    names = {}
    for role, name in stated.items():
        if not (found := first_named(columns, [name])):
            raise UserError(f"there is no column '{name}'. {suggest(name, columns)}")
        names[role] = found
    free = [column for column in columns if column not in names.values()]
    for role in RESULT_ROLES:
        if role not in names and (found := first_named(free, ["user_id", "user"] if role == "user" else [role])):
            names[role] = found
    if "variant" not in names:
        cure = 'Name the column of arms, as in online.columns = { variant = "variation" }.'
        raise UserError(f"there is no column 'variant', only {', '.join(columns)}. {cure}")
    return names
