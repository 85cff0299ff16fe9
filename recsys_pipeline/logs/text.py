"""A file as blocks of whole lines in UTF-8, however it is compressed and encoded."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import pyarrow as pa

from recsys_pipeline.arrays import Ints
from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import filesystem, is_url

BLOCK_CHARACTERS = 8_000_000
COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
BYTE_ORDER_MARK = "\ufeff"
NEWLINE, RETURN = ord("\n"), ord("\r")


@dataclass(frozen=True)
class TextFile:
    path: str
    name: str  # as messages call it
    encoding: str
    compression: str | None

    @contextmanager
    def open(self) -> Iterator[io.TextIOWrapper]:
        try:
            with io.TextIOWrapper(pa.input_stream(self.path, self.compression), self.encoding, newline="") as text:
                yield text
        except UnicodeError:
            raise UserError(
                f"{self.name}: it is not {self.encoding} text. Name its `encoding`, such as cp1252 or utf-16, "
                "or its `format`, such as parquet or csv.gz."
            ) from None
        except OSError as error:
            if error.errno:  # the system's fault, and not the file's
                raise
            raise UserError(f"{self.name}: it is cut short or damaged ({error}). Export or copy it again.") from None

    def first_lines(self, count: int, longest: int) -> list[str]:
        with self.open() as text:
            lines = [line for _ in range(count) if (line := text.readline(longest))]
        return [line.removeprefix(BYTE_ORDER_MARK) for line in lines]

    def blocks(self, skip: int = 0) -> Iterator[bytes]:
        """All but the first `skip` lines."""
        with self.open() as text:
            for _ in range(skip):
                text.readline()
            while block := text.read(BLOCK_CHARACTERS) + text.readline():
                yield block.removeprefix(BYTE_ORDER_MARK).encode()


def line_starts(block: bytes) -> Ints:
    """Where each line starts, and then the block's length. A line ends with LF, CRLF or CR."""
    codes = np.frombuffer(block, np.uint8)
    is_end = codes == NEWLINE
    if b"\r" in block:
        is_end[:-1] |= (codes[:-1] == RETURN) & ~is_end[1:]
    is_end[-1] = True
    return np.concatenate([[0], np.flatnonzero(is_end) + 1])


def lines_of(block: bytes, starts: Ints) -> pa.Array:
    """Each line with its ending. Nothing is copied."""
    buffers = [None, pa.py_buffer(starts.astype(np.int64)), pa.py_buffer(block)]
    return pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers)


def is_empty(path: str) -> bool:
    """Whether a file holds no rows and no header, as the parts that an idle worker exports."""
    source: str | pa.Buffer = path
    if is_url(path):
        with filesystem(path) as files:
            source = pa.py_buffer(files.cat_file(path, start=0, end=1000) if files.size(path) else b"")
    try:
        with pa.input_stream(source, COMPRESSIONS.get(PurePath(path).suffix.lower())) as stream:
            start = stream.read(100)
    except OSError:
        return False  # reading it will say what is wrong
    return len(start) < 100 and start.removeprefix(BYTE_ORDER_MARK.encode()).strip() in (b"", b"[]")
