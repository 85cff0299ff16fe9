"""The rows of a CSV or TSV file, with every line accounted for.

Left alone with one unclosed quote, CSV libraries either swallow the lines after it or give up on the file. So Arrow
gets only the lines that are plainly one row each, which is nearly all. The others are taken one at a time.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from recsys_pipeline.arrays import Ints
from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.dialect import MAX_LINE_BYTES, Dialect
from recsys_pipeline.logs.text import TextFile, line_starts, lines_of
from recsys_pipeline.study.sources import Source

UNIT_SEPARATOR = b"\x1f"
STRAY_QUOTE = 'a quote does not close at the end of its cell. If cells are never quoted, set `quote` to ""'
BACKSLASH_QUOTE = "a quote follows a backslash. If that is how quotes are written, set `escape` to '\\'"


def write_rows(file: TextFile, dialect: Dialect, source: Source, output: str) -> None:
    """Write Parquet with the cells as c0, c1 and so on, each row's first line as `_row`, and its fault as `_shape`."""
    rows = _Rows(dialect, source.multiline)
    rows.write(file, output)
    # Many programs write TSV without quoting, and then a quote is a character like any other.
    if dialect.delimiter == "\t" and source.quote is None and rows.with_stray_quotes > rows.with_proper_quotes:
        _Rows(replace(dialect, quote=""), source.multiline).write(file, output)
    elif rows.swallowed:
        first, last = rows.swallowed[0]
        raise UserError(
            f"{file.name} line {first}: a quote opens a cell that runs to line {last}, over lines that look like rows. "
            "Mend it, or set `multiline` to false to reject that row alone. If the cell is real, set it to true."
        )


class _Rows:
    def __init__(self, dialect: Dialect, multiline: bool | None) -> None:
        self._dialect, self._multiline, self._width = dialect, multiline, len(dialect.header)
        self._needed = max((place for place, name in enumerate(dialect.header, 1) if name.strip()), default=1)
        self._cells = pa.schema([(f"c{place}", pa.string()) for place in range(self._width)])
        self._schema = self._cells.append(pa.field("_row", pa.int64())).append(pa.field("_shape", pa.string()))
        self.with_proper_quotes = self.with_stray_quotes = 0
        self.swallowed: list[tuple[int, int]] = []  # the first and last line of each cell that seems to hold rows

    def write(self, file: TextFile, output: str) -> None:
        with pq.ParquetWriter(
            output, self._schema, compression="none", use_dictionary=False, write_statistics=False
        ) as writer:
            for rows in self._tables(file):
                writer.write_table(rows)

    def _tables(self, file: TextFile) -> Iterator[pa.Table]:
        line, taken = self._dialect.skip + 1, 0  # `taken` bytes belong to the last row of the block before
        for block, following in pairwise(chain(file.blocks(self._dialect.skip), [b""])):
            starts = line_starts(block)
            if (lengths := np.diff(starts)).max() >= MAX_LINE_BYTES:
                where = f"{file.name} line {line + lengths.argmax()}"
                raise UserError(f"{where}: it is longer than the limit of {MAX_LINE_BYTES:,} bytes. Shorten it.")
            rows, end = self._block(block, following, starts, line, taken)
            yield rows
            line, taken = line + len(lengths), max(end - len(block), 0)

    def _block(self, block: bytes, following: bytes, starts: Ints, line: int, end: int) -> tuple[pa.Table, int]:
        """The rows that start in a block at or after the byte `end`, and where the last of them ends."""
        lines = lines_of(block, starts)
        simple = pc.match_substring_regex(lines, self._dialect.simple_line).to_numpy(zero_copy_only=False)
        simple &= starts[:-1] >= end
        if len(self._dialect.delimiter.encode()) > 1 and UNIT_SEPARATOR in block:
            simple[:] = False
        others = []
        text = block if simple.all() else block + following[:MAX_LINE_BYTES]
        for place in np.flatnonzero(~simple).tolist():
            if starts[place] >= end:
                cells, fault, end = self._row(text, int(starts[place]), int(starts[place + 1]), line + place)
                if end > starts[place + 1]:
                    simple[place : np.searchsorted(starts, end)] = False
                if fault or any(cell.strip() for cell in cells):
                    others.append([*cells[: self._width], *[None] * (self._width - len(cells)), line + place, fault])
        rows = self._parse_simple(lines if simple.all() else lines.filter(simple), line + np.flatnonzero(simple))
        if others:
            rows = pa.concat_tables([rows, pa.table(list(zip(*others, strict=True)), schema=self._schema)])
        return rows, end

    def _parse_simple(self, lines: pa.Array, numbers: Ints) -> pa.Table:
        if not len(lines):
            return self._schema.empty_table()
        delimiter, quote = self._dialect.delimiter, self._dialect.quote
        if delimiter == "\t" and quote:
            self.with_proper_quotes += pc.sum(pc.match_substring(lines, quote)).as_py()
        _, offsets, text = lines.buffers()
        text = text[: np.frombuffer(offsets, np.int64)[len(lines)]]
        if len(delimiter.encode()) > 1:  # Arrow takes one byte
            text, delimiter = text.to_pybytes().replace(delimiter.encode(), UNIT_SEPARATOR), UNIT_SEPARATOR.decode()
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=self._cells.names, block_size=2 * MAX_LINE_BYTES),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=quote or False, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=self._cells, check_utf8=False),
        )
        return pa.table([*cells.columns, numbers, pa.nulls(len(numbers), pa.string())], schema=self._schema)

    def _row(self, text: bytes, start: int, line_end: int, line: int) -> tuple[list[str], str | None, int]:
        """The cells, any fault, and the end of the row at `start`. A faulty row never takes a further line."""
        record = self._dialect.record_at(text, start)
        if record and record.end > line_end and not self._is_one_row(record.cells, text[start : record.end], line):
            record = None
        if record is None:
            self.with_stray_quotes += 1
            escaped = not self._dialect.escape and f"\\{self._dialect.quote}".encode() in text[start:line_end]
            return [], BACKSLASH_QUOTE if escaped else STRAY_QUOTE, line_end
        if record.has_bare_quote:
            self.with_stray_quotes += 1
        elif self._dialect.quote.encode() in text[start:line_end]:
            self.with_proper_quotes += 1
        is_blank = not any(cell.strip() for cell in record.cells)
        return record.cells, None if is_blank else self._width_fault(record.cells), record.end

    def _width_fault(self, cells: list[str]) -> str | None:
        if any(cell.strip() for cell in cells[self._width :]):
            return f"more than {self._width} fields"
        return f"fewer than {self._needed} fields" if len(cells) < self._needed else None

    def _is_one_row(self, cells: list[str], text: bytes, line: int) -> bool:
        """Whether several lines hold a cell with line breaks, and not the rows between two stray quotes."""
        if self._multiline is False or self._width_fault(cells):
            return False
        if self._multiline or not self._dialect.quote:
            return True
        lines = text.splitlines()
        first, *later = (part.decode().split(self._dialect.delimiter) for part in lines if part.strip())
        if len(first) >= self._needed and 2 * sum(self._resembles(parts, first) for parts in later) >= len(later) > 0:
            self.swallowed.append((line, line + len(lines) - 1))
            return False
        return True

    def _resembles(self, parts: list[str], row: list[str]) -> bool:
        """Prose may have as many commas as a row. But it has spaces after them, and no digits where a row has."""
        if len(parts) < self._needed:
            return False
        if all(part.startswith(" ") for part in parts[1:]) and not row[-1].startswith(" "):
            return False
        numbered = [place for place, cell in enumerate(row[: self._needed]) if _has_digit(cell)]
        return 2 * sum(_has_digit(parts[place]) for place in numbered) >= len(numbered)


def _has_digit(text: str) -> bool:
    return any(character.isdigit() for character in text)
