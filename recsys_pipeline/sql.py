"""DuckDB connections, and quoting that keeps users' text out of the SQL itself."""

import atexit
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cache
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa

Connection: TypeAlias = duckdb.DuckDBPyConnection

BATCH_ROWS = 500_000
USUAL_MEMORY_GB = 3.0  # beyond its limit DuckDB spills to disk, where a query allows that

_settings = {"memory_gb": USUAL_MEMORY_GB}


def limit_memory(gigabytes: float | None) -> None:
    """For each database from now on. Less than the usual would fail on ordinary files, so a limit only raises it."""
    wanted = max(gigabytes or 0, USUAL_MEMORY_GB)
    if wanted != _settings["memory_gb"]:
        _settings["memory_gb"] = wanted
        _shared_database().execute(f"SET memory_limit = '{wanted}GB'")


@contextmanager
def connect(timezone: str = "UTC", one_thread: bool = False) -> Iterator[Connection]:
    """An in-memory database that ignores the machine's time zone."""
    with tempfile.TemporaryDirectory(prefix="recsys-") as spill:
        config: dict[str, Any] = {
            "temp_directory": spill,
            "memory_limit": f"{_settings['memory_gb']}GB",
            "autoinstall_known_extensions": False,
        }
        with duckdb.connect(config=config | ({"threads": 1} if one_thread else {})) as connection:
            connection.execute(f"SET GLOBAL TimeZone = {literal(timezone)}; SET enable_progress_bar = false")
            yield connection


def reader() -> Connection:
    """A connection for queries that create nothing. All share one database, which spares 20 ms each."""
    return _shared_database().cursor()


@cache
def _shared_database() -> Connection:
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(connect())


def literal(value: str | float | datetime) -> str:
    if isinstance(value, datetime):
        return f"TIMESTAMPTZ '{value.isoformat()}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return f"'{value!r}'::DOUBLE"


def literals(values: Sequence[str]) -> str:
    return "[" + ", ".join(map(literal, values)) + "]::VARCHAR[]"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def parquet(paths: Sequence[str]) -> str:
    """A table expression over Parquet files."""
    return f"read_parquet({literals(paths)}, union_by_name = true, hive_partitioning = false)"


def row(connection: Connection, query: str) -> tuple[Any, ...]:
    """The single row of an aggregate query."""
    return connection.execute(query).fetchall()[0]


def scalar(connection: Connection, query: str) -> Any:
    return row(connection, query)[0]


def arrow(connection: Connection, query: str) -> pa.Table:
    return connection.execute(query).to_arrow_table()


def stream(connection: Connection, query: str) -> pa.RecordBatchReader:
    """A result in batches. It must be read to its end before the connection's next query."""
    return connection.execute(query).to_arrow_reader(BATCH_ROWS)
