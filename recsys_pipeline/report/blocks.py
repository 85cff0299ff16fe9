"""What a page is made of. Every value is formatted here, so that the template computes nothing."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias
from urllib.parse import quote

import numpy as np
import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
MOST_ROWS = 500


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str
    style: str = ""  # lead, warning or heading


class Cell(NamedTuple):
    text: str
    order: float | None  # for sorting a column of numbers


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    download: str = ""  # a data URL


@dataclass(frozen=True)
class Chart:
    kind: ClassVar[str] = "chart"
    spec: dict[str, Any]
    caption: str
    picture: str = ""  # its name in the Dagster UI, if it is shown there too


@dataclass(frozen=True)
class Columns:
    """Lists side by side: each a title, and entries that may be marked."""

    kind: ClassVar[str] = "columns"
    lists: Sequence[tuple[str, Sequence[tuple[str, bool]]]]


@dataclass(frozen=True)
class Folded:
    kind: ClassVar[str] = "folded"
    term: str
    summary: str
    detail: str


@dataclass(frozen=True)
class Switch:
    """A menu that shows one of several panels."""

    kind: ClassVar[str] = "switch"
    label: str
    panels: Mapping[str, Sequence["Block"]] = field(default_factory=dict)


Block: TypeAlias = Text | Table | Chart | Columns | Folded | Switch


def table(frame: pd.DataFrame, *columns: str, download: bool = False, **renamed: str) -> Table:
    """These columns, where they have any value. Exploratory rows are always marked."""
    names = [name for name in columns or frame.columns if name in frame and frame[name].notna().any()]
    names = [name for name in names if name != "exploratory"]
    names += ["exploratory"] if "exploratory" in frame and frame.exploratory.any() else []
    header = [renamed.get(name, name.replace("_", " ")) for name in names]
    rows = [[_cell(value) for value in row] for row in frame[names].head(MOST_ROWS).itertuples(index=False)]
    note = f"The first {MOST_ROWS} of {len(frame):,} rows." if len(frame) > MOST_ROWS else ""
    return Table(header, rows, note, "data:text/csv;charset=utf-8," + quote(as_csv(frame[names])) if download else "")


def _cell(value: Any) -> Cell:
    if pd.isna(value):
        return Cell("", None)
    if isinstance(value, bool | np.bool_):
        return Cell("yes" if value else "no", None)
    if isinstance(value, int | np.integer):
        return Cell(f"{value:,}", int(value))
    if isinstance(value, float | np.floating):
        return Cell(f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}", float(f"{value:.8g}"))
    return Cell(str(value), None)


def as_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe. The mark at the start says UTF-8 to Excel."""
    text = io.StringIO()
    rows = [frame.columns, *frame.astype(object).where(frame.notna(), "").itertuples(index=False)]
    csv.writer(text).writerows(
        [f"'{own}" if isinstance(own, str) and own.startswith(FORMULA_STARTS) else own for own in row] for row in rows
    )
    return "\ufeff" + text.getvalue()
