"""Where a CSV file's header is, and which line a row stands on. DuckDB reads the rows themselves."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.sql import identifier, literal
from recsys_pipeline.study.sources import Source

DELIMITERS = (",", ";", "\t", "|")
HEADER_WITHIN = 30  # rows
MAX_LINE_BYTES = 2_000_000


def same_name(first: str, second: str) -> bool:
    """Case, spaces, hyphens and underscores do not count: `User ID` is `user_id`."""
    return plain_name(first) == plain_name(second)


def plain_name(name: str) -> str:
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


@dataclass(frozen=True)
class Dialect:
    path: str
    encoding: str
    delimiter: str
    skip: int  # lines before the first row, the header included
    header: tuple[str, ...]

    def rows_sql(self, file: str) -> str:
        """One column more than the header has, so that a row of the wrong width is seen and not dropped."""
        width = len(self.header)
        columns = ", ".join(f"'c{at}': 'VARCHAR'" for at in range(width + 1))
        scan = f"""read_csv({file}, columns = {{{columns}}}, header = false, auto_detect = false, skip = {self.skip},
            delim = {literal(self.delimiter)}, quote = '{'"' if len(self.delimiter) == 1 else ""}',
            escape = '{'"' if len(self.delimiter) == 1 else ""}', encoding = {literal(self.encoding)},
            null_padding = true, parallel = false, strict_mode = false, nullstr = chr(1),
            max_line_size = {MAX_LINE_BYTES}, hive_partitioning = false)"""
        names = [name.strip() for name in self.header]
        named = {plain_name(name): (at, name) for at, name in reversed(list(enumerate(names))) if name}
        last = max(at for at, _ in named.values())
        text = ", ".join(f"nullif(c{at}, '') AS {identifier(name)}" for at, name in sorted(named.values()))
        everything = ", ".join(f"c{at}" for at in range(width + 1))
        return f"""SELECT {text}, _row, CASE
                WHEN c{width} != '' THEN 'more than {width} fields'
                WHEN c{last} IS NULL THEN 'fewer than {last + 1} fields' END AS _shape
            FROM (SELECT *, row_number() OVER () AS _row FROM {scan})
            WHERE CASE WHEN trim(c0) != '' THEN true ELSE trim(concat({everything})) != '' END"""

    def lines(self, rows: Sequence[int]) -> list[int]:
        """DuckDB counts neither empty lines nor line breaks inside quotes, so the file is walked up to the last row."""
        wanted, found, row, start = set(rows), {}, 0, self.skip + 1
        with _text(self.path, self.encoding) as text:
            records = csv.reader(islice(text, self.skip, None), delimiter=self.delimiter[0])
            for record in records if wanted else ():
                row += bool(record)
                if record and row in wanted:
                    found[row] = start
                    if len(found) == len(wanted):
                        break
                start = self.skip + records.line_num + 1
        return [found.get(row, row + self.skip) for row in rows]


def find_dialect(path: str, source: Source, expected: Sequence[str], name: str) -> Dialect:
    """The header is the first row that names most of the expected columns, or else the first of the widest."""
    try:
        with _text(path, source.encoding) as text:
            lines = [line for _ in range(HEADER_WITHIN) if (line := text.readline(MAX_LINE_BYTES))]
    except UnicodeError:
        cure = 'Save it as UTF-8, or set encoding = "latin-1" or "utf-16" in the study.'
        raise UserError(f"{name}: it is not {source.encoding} text. {cure}") from None
    except OSError as error:
        raise UserError(f"{name}: cannot be read ({error}). Check that the file is whole.") from None
    if any(len(line) >= MAX_LINE_BYTES for line in lines):
        raise UserError(f"{name}: a line is longer than the limit of {MAX_LINE_BYTES:,} bytes. Is it a table?")
    if not any(line.strip() for line in lines):
        raise UserError(f"{name}: the file is empty. Remove it, or name another.")
    delimiters = [source.delimiter] if source.delimiter else DELIMITERS
    rows = [(at, own, _fields(line, own)) for at, line in enumerate(lines) for own in delimiters if line.strip()]
    if source.header:
        delimiter = max(rows, key=lambda row: len(row[2]) == len(source.header or ()))[1]
        return Dialect(path, source.encoding, delimiter, 0, source.header)
    wanted = set(map(plain_name, expected))

    def fit(row: tuple[int, str, list[str]]) -> tuple[int, int]:
        named = len(wanted & set(map(plain_name, row[2])))
        return named, 0 if named > 1 else sum(bool(field.strip()) for field in row[2])

    at, delimiter, header = max(rows, key=fit)
    return Dialect(path, source.encoding, delimiter, at + 1, tuple(header))


def _fields(line: str, delimiter: str) -> list[str]:
    if len(delimiter) > 1:
        return line.rstrip("\r\n").split(delimiter)
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


@contextmanager
def _text(path: str, encoding: str) -> Iterator[io.TextIOWrapper]:
    csv.field_size_limit(MAX_LINE_BYTES)
    with io.TextIOWrapper(pa.input_stream(path), encoding.replace("utf-8", "utf-8-sig"), newline="") as text:
        yield text
