"""A named set of Parquet tables that are read when first needed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True)
class ParquetTables(Mapping[str, pa.Table]):
    """Cheap to send to a worker: it holds each file's path or, for another machine, its content."""

    sources: Mapping[str, str | bytes]

    def __getitem__(self, name: str) -> pa.Table:
        return self.open(name).read()

    def open(self, name: str) -> pq.ParquetFile:
        source = self.sources[name]
        return pq.ParquetFile(source if isinstance(source, str) else pa.BufferReader(source))

    def content(self, name: str) -> bytes:
        source = self.sources[name]
        return Path(source).read_bytes() if isinstance(source, str) else source

    def in_memory(self) -> "ParquetTables":
        return ParquetTables({name: self.content(name) for name in self})

    def __contains__(self, name: object) -> bool:
        return name in self.sources

    def __iter__(self) -> Iterator[str]:
        return iter(self.sources)

    def __len__(self) -> int:
        return len(self.sources)


def read_table(paths: Sequence[str]) -> pa.Table:
    return pa.concat_tables([pq.ParquetFile(path).read() for path in paths], promote_options="default")
