"""What a page is made of. Every value is formatted here, so that the template computes nothing."""

import csv
import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias
from urllib.parse import quote

import numpy as np
import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
MOST_ROWS = 500
LOWER_IS_BETTER = ("rank", "place", "p_value", "log_loss", "line")


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str
    style: str = ""  # lead, note, warning, heading or code


class Cell(NamedTuple):
    text: str
    order: float | None  # for sorting a column of numbers


class Heading(NamedTuple):
    text: str
    best_first: str  # ascending or descending: the order of a first click
    stays: bool  # in view, while the other columns scroll


@dataclass(frozen=True)
class Table:
    kind: ClassVar[str] = "table"
    header: Sequence[Heading]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    download: str = ""  # a data URL
    file_name: str = ""
    families: Sequence[str] = ()  # each row's, for a menu that filters them


@dataclass(frozen=True)
class Chart:
    kind: ClassVar[str] = "chart"
    spec: dict[str, Any]
    caption: str
    rows: Sequence[str] = ()  # names down its side, which decide its height


@dataclass(frozen=True)
class Columns:
    """Lists side by side: each a title, and entries that may be marked."""

    kind: ClassVar[str] = "columns"
    lists: Sequence[tuple[str, Sequence[tuple[str, bool]]]]


@dataclass(frozen=True)
class Lines:
    """Short answers, each beside its heading."""

    kind: ClassVar[str] = "lines"
    lines: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Folded:
    kind: ClassVar[str] = "folded"
    term: str
    summary: str
    detail: str
    anchor: str = ""


@dataclass(frozen=True)
class Switch:
    """A menu that shows one of several panels."""

    kind: ClassVar[str] = "switch"
    label: str
    panels: Mapping[str, Sequence["Block"]] = field(default_factory=dict)


Block: TypeAlias = Text | Table | Chart | Columns | Lines | Folded | Switch


def table(
    frame: pd.DataFrame, *columns: str, download: str = "", percents: Collection[str] = (), **renamed: str
) -> Table:
    """These columns, where they have any value. Exploratory rows are always marked. `download` names its CSV file."""
    names = [name for name in columns or frame.columns if name in frame and frame[name].notna().any()]
    names = [name for name in names if name != "exploratory"]
    names += ["exploratory"] if "exploratory" in frame and frame.exploratory.any() else []
    header = [
        Heading(renamed.get(name, name.replace("_", " ")), _best_first(frame[name]), name == "variant")
        for name in names
    ]
    rows = [
        [_cell(value, name in percents) for name, value in zip(names, row, strict=True)]
        for row in frame[names].head(MOST_ROWS).itertuples(index=False)
    ]
    note = f"The first {MOST_ROWS} of {len(frame):,} rows." if len(frame) > MOST_ROWS else ""
    link = (
        "data:text/csv;charset=utf-8," + quote(as_csv(frame[names].set_axis([head.text for head in header], axis=1)))
        if download
        else ""
    )
    families = list(frame.family[:MOST_ROWS]) if "family" in frame and frame.family.nunique() > 1 else []
    return Table(header, rows, note, link, download, families)


def _best_first(column: pd.Series) -> str:
    is_number = pd.api.types.is_any_real_numeric_dtype(column)
    return "descending" if is_number and not str(column.name).endswith(LOWER_IS_BETTER) else "ascending"


def _cell(value: Any, as_percent: bool) -> Cell:
    if pd.isna(value):
        return Cell("", None)
    if as_percent:
        return Cell(f"{value:+.1%}", float(f"{value:.8g}"))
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
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell for cell in row]
        for row in rows
    )
    return "\ufeff" + text.getvalue()
