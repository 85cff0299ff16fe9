"""Reading part of a fold's table, so that the rest of a large one is never held."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


@runtime_checkable
class InFiles(Protocol):
    def open(self, name: str) -> pq.ParquetFile: ...


def read_part(
    tables: Mapping[str, pa.Table], name: str, columns: Sequence[str], where: pc.Expression | None = None
) -> pa.Table:
    """Some of a table's columns and rows."""
    while isinstance(tables, ChainMap):
        tables = next(own for own in tables.maps if name in own)
    if not isinstance(tables, InFiles):
        return (tables[name] if where is None else tables[name].filter(where)).select(columns)
    file = tables.open(name)
    if where is None:
        return file.read(columns)
    batches = (batch.filter(where) for batch in file.iter_batches(columns=columns))
    return pa.Table.from_batches(batches, pa.schema(map(file.schema_arrow.field, columns)))
