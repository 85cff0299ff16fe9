"""How a delimited file is written: its header, its delimiter and its quotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.names import plain_name
from recsys_pipeline.logs.text import TextFile
from recsys_pipeline.study.sources import Source

DELIMITERS = (",", ";", "\t", "|")
HEADER_WITHIN = 30  # lines
MAX_LINE_BYTES = 2_000_000


class Record(NamedTuple):
    cells: list[str]
    end: int  # where the next record starts
    has_bare_quote: bool  # inside a cell that is not quoted, which no writer that quotes would leave


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str  # empty where cells are never quoted
    escape: str  # empty where a quote inside a cell is doubled
    header: tuple[str, ...] = ()
    skip: int = 0  # lines before the first row, the header included

    def record_at(self, text: bytes, start: int) -> Record | None:
        """None where a quote opens a cell and does not close at a cell's end."""
        cells, has_bare_quote, quote = [], False, self.quote.encode()
        while found := self._cell.match(text, start, start + MAX_LINE_BYTES):
            quoted, bare, start = found["quoted"], found["bare"], found.end()
            if quoted is not None and quote:
                cells.append(self._escaped_in_quotes.sub(_last_character, quoted.decode()))
            elif self.escape:
                cells.append(self._escaped_outside.sub(_last_character, bare.decode()))
            else:
                has_bare_quote |= bool(quote) and quote in bare
                cells.append(bare.decode())
            if found["more"] is None:
                return Record(cells, start, has_bare_quote)
        return None

    @cached_property
    def simple_line(self) -> str:
        """A pattern for the lines that are one whole row, and that every CSV reader splits alike."""
        delimiter, quote, escape = (_codes(text) for text in (self.delimiter, self.quote, self.escape))
        cell = rf"[^{delimiter}{quote}{escape}\r\n]*"
        if quote and len(self.delimiter.encode()) == 1:
            cell = rf"(?:{cell}|{quote}(?:[^{quote}{escape}\r\n]|{quote}{quote})*{quote})"
        return "^" + delimiter.join([cell] * len(self.header)) + r"\r?\n?$"

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        delimiter, quote, escape = (_codes(text) for text in (self.delimiter, self.quote, self.escape))
        padding = "" if self.delimiter == " " else " *+"
        # Without quotes, an escape is the only way to keep a delimiter or a line break in a cell.
        escaped = f"{escape}.|" if escape and not quote else ""
        character = rf"[^{delimiter}\r\n]" if len(self.delimiter.encode()) == 1 else rf"(?!{delimiter})[^\r\n]"
        bare = f"(?P<bare>(?:{escaped}{character})*+)"
        if quote:
            inside = f"[^{quote}{escape}]++|{quote}{quote}" + (f"|{escape}." if escape else "")
            cell = f"{padding}{quote}(?P<quoted>(?:{inside})*+){quote}{padding}|(?!{padding}{quote}){bare}"
        else:
            cell = f"(?P<quoted>){bare}"
        return re.compile(rf"(?:{cell})(?:(?P<more>{delimiter})|\r\n?|\n|\Z)".encode(), re.DOTALL)

    @cached_property
    def _escaped_in_quotes(self) -> re.Pattern[str]:
        quote, escape = re.escape(self.quote), re.escape(self.escape)
        return re.compile(f"{quote}{quote}" + (f"|{escape}[{quote}{escape}]" if escape else ""))

    @cached_property
    def _escaped_outside(self) -> re.Pattern[str]:
        """Before any other character the escape is kept, as in C:\\shop."""
        special = self.escape + (self.quote or f'"\r\n{self.delimiter}')
        return re.compile(f"{re.escape(self.escape)}[{re.escape(special)}]")


def _codes(text: str) -> str:
    """Text as it may stand in a pattern over bytes, for Python and for Arrow."""
    return "".join(f"\\x{byte:02x}" for byte in text.encode())


def _last_character(found: re.Match[str]) -> str:
    return found[0][-1]


class _Candidate(NamedTuple):
    place: int
    delimiter: str
    cells: list[str]


def find_dialect(file: TextFile, source: Source, expected: Sequence[str]) -> Dialect:
    """The header is the first line that names most of the expected columns, or else the first of the widest."""
    lines = file.first_lines(HEADER_WITHIN, MAX_LINE_BYTES)
    if any(len(line) >= MAX_LINE_BYTES for line in lines):
        raise UserError(f"{file.name}: a line is longer than the limit of {MAX_LINE_BYTES:,} bytes. Is it a table?")
    if not any(line.strip() for line in lines):
        raise UserError(f"{file.name}: the file is empty. Remove it, or name another.")
    delimiters: tuple[str, ...] = (*DELIMITERS, " ") if source.header else DELIMITERS
    if stated := source.delimiter or ("\t" if (source.format or "").startswith("tsv") else None):
        delimiters = (stated,)
    dialects = {delimiter: _dialect(source, delimiter) for delimiter in delimiters}
    candidates = (
        _Candidate(place, delimiter, _cells(line, dialect))
        for place, line in enumerate(lines)
        for delimiter, dialect in dialects.items()
        if line.strip()
    )
    if header := source.header:
        fitting = [candidate.delimiter for candidate in candidates if len(candidate.cells) == len(header)]
        return _dialect(source, max(delimiters, key=fitting.count), header)
    wanted = set(map(plain_name, expected))

    def fit(candidate: _Candidate) -> tuple[int, int]:
        named = len(wanted & set(map(plain_name, candidate.cells)))
        return named, 0 if named > 1 else sum(bool(cell.strip()) for cell in candidate.cells)

    seen = []
    for candidate in candidates:
        seen.append(candidate)
        if fit(candidate)[0] == len(wanted) > 1:  # no later line can do better
            break
    best = max(seen, key=fit)
    return _dialect(source, best.delimiter, tuple(best.cells), best.place + 1)


def _dialect(source: Source, delimiter: str, header: tuple[str, ...] = (), skip: int = 0) -> Dialect:
    usual_quote = '"' if len(delimiter) == 1 else ""
    quote = usual_quote if source.quote is None else source.quote
    return Dialect(delimiter, quote, "" if source.escape == quote else source.escape, header, skip)


def _cells(line: str, dialect: Dialect) -> list[str]:
    record = dialect.record_at(line.encode(), 0)
    return record.cells if record else line.rstrip("\r\n").split(dialect.delimiter)
