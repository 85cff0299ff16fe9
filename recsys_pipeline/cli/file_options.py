"""The flags that say how to read a file. They are the keys of a study's tables, for `init` and `evaluate`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import typer

from recsys_pipeline.errors import UserError


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(f"--{name}", metavar=metavar, help=text, rich_help_panel="Reading files", show_default=False)


Repeated = list[str] | None
ColumnOption = Annotated[Repeated, _flag("column", "ROLE=NAME", "State a column, as in item=sku. May be repeated.")]
HeaderOption = Annotated[Repeated, _flag("header", "A,B,C", "Names for a file without a header.")]
FormatOption = Annotated[
    Repeated, _flag("format", "NAME", "csv, tsv, parquet, jsonl or xlsx, if the name does not say.")
]
SheetOption = Annotated[Repeated, _flag("sheet", "NAME", "Which sheet of a workbook, if it has several.")]
DelimiterOption = Annotated[Repeated, _flag("delimiter", "TEXT", "What parts the cells. A tab may be written `\\t`.")]
EncodingOption = Annotated[Repeated, _flag("encoding", "NAME", "Such as cp1252 or utf-16. Default: utf-8.")]
QuoteOption = Annotated[Repeated, _flag("quote", "MARK", "What encloses a cell, or '' for nothing.")]
EscapeOption = Annotated[Repeated, _flag("escape", "MARK", "What stands before a quote inside a cell.")]
MultilineOption = Annotated[Repeated, _flag("multiline", "true|false", "Whether quoted cells may hold line breaks.")]
UnnestOption = Annotated[Repeated, _flag("unnest", "A,B", "Columns of lists, whose elements each become a row.")]
SeparatorOption = Annotated[Repeated, _flag("separator", "TEXT", "What parts a list that has no brackets.")]
MissingOption = Annotated[Repeated, _flag("missing", "ID", "An id that stands for unknown. May be repeated.")]
WhereOption = Annotated[Repeated, _flag("where", "SQL", "Which rows to keep. All columns are text.")]


def file_keys(flags: Mapping[str, Sequence[str] | None], tables: Collection[str] = ()) -> dict[str, Any]:
    """The flags as a study's keys. A value such as `test:x` goes below that table's name, if it is in `tables`."""
    keys: dict[str, Any] = {}
    for flag, values in flags.items():
        for value in values or ():
            table, colon, rest = value.partition(":")
            if colon and table in tables:
                _add(keys.setdefault(table, {}), flag, rest)
            else:
                _add(keys, flag, value)
    return keys


def _add(keys: dict[str, Any], flag: str, value: str) -> None:
    if flag == "column":
        role, equals, name = value.partition("=")
        if not (equals and name):
            raise UserError(f"--column takes ROLE=NAME, such as item=sku, and not '{value}'.")
        keys.setdefault("columns", {})[role] = name
    elif flag == "missing":
        keys.setdefault(flag, []).append(value)
    elif flag in ("header", "unnest"):
        keys[flag] = value.split(",")
    elif flag == "multiline":
        keys[flag] = {"true": True, "false": False}.get(value, value)
    else:
        keys[flag] = "\t" if value == "\\t" else value
