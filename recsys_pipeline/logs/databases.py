"""A read-only session on a DuckDB file, or on any database that SQLAlchemy can reach."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.sql import connect, literal
from recsys_pipeline.study.sources import Source

BATCH_ROWS = 50_000
# A BIGINT that changes with any cell of a row of `q`, where the database can compute one. A bare `q` may be a column.
ROW_HASHES = {"duckdb": "(hash(hash(*COLUMNS(*))) >> 1)::BIGINT", "postgresql": "hashtextextended(ROW(q.*)::text, 0)"}
POSTGRES_TIMES = {"1082": "DATE", "1114": "TIMESTAMP", "1184": "TIMESTAMP WITH TIME ZONE"}  # by OID


@dataclass(frozen=True)
class Database:
    """All that it gives comes from one state of the database, as far as the database can promise that."""

    dialect: str
    rows: Callable[[str], list[dict[str, Any]]]  # a small result
    batches: Callable[[str], Iterator[pa.Table]]  # a large one
    types: Callable[[str], dict[str, str]]  # of a result's columns, without fetching it


def label_of(source: Source) -> str:
    """What messages and tables call a query. It never holds the address."""
    return f"the query on ${source.url_env}" if source.url_env else f"the query on {source.path[0]}"


def open_database(source: Source) -> AbstractContextManager[Database]:
    return _by_sqlalchemy(source) if source.url_env else _duckdb_file(source)


@contextmanager
def _duckdb_file(source: Source) -> Iterator[Database]:
    def batches(sql: str) -> Iterator[pa.Table]:
        return (pa.Table.from_batches([batch]) for batch in db.execute(sql).to_arrow_reader(BATCH_ROWS))

    def types(sql: str) -> dict[str, str]:
        return {name: kind for name, kind, *_ in db.execute(f"DESCRIBE {sql}").fetchall()}

    try:
        with connect() as db:
            db.execute(f"ATTACH {literal(source.path[0])} AS source (READ_ONLY, TYPE duckdb); USE source")
            yield Database("duckdb", lambda sql: db.execute(sql).to_arrow_table().to_pylist(), batches, types)
    except duckdb.Error as error:
        raise UserError(f"{label_of(source)}: {str(error).splitlines()[0]} Check `path` and `query`.") from None


@contextmanager
def _by_sqlalchemy(source: Source) -> Iterator[Database]:
    label = label_of(source)
    if not (address := os.environ.get(source.url_env or "")):
        raise UserError(f"{label}: the variable is not set. Set it to an address such as postgresql://me@host/shop.")
    import sqlalchemy

    try:
        url = sqlalchemy.make_url(address.replace("postgres://", "postgresql://", 1))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise UserError(f"{label}: the variable holds no address. Write it as postgresql://me@host/shop.") from None
    options: dict[str, Any] = {"stream_results": True, "no_parameters": True}
    if url.get_backend_name() == "postgresql":
        url = url.set(drivername="postgresql+psycopg2") if url.drivername == "postgresql" else url
        options |= {"isolation_level": "REPEATABLE READ", "postgresql_readonly": True}

    def rows(sql: str) -> list[dict[str, Any]]:
        return [dict(row) for row in connection.exec_driver_sql(sql).mappings()]

    def batches(sql: str) -> Iterator[pa.Table]:
        result = connection.exec_driver_sql(sql)
        schema = pa.schema([(name, pa.string()) for name in list(result.keys())])
        for batch in result.partitions(BATCH_ROWS):
            yield pa.table([list(map(_as_text, column)) for column in zip(*batch, strict=True)], schema=schema)

    def types(sql: str) -> dict[str, str]:
        with connection.exec_driver_sql(f"{sql} WHERE 1 = 0", execution_options={"stream_results": False}) as result:
            described = {name: str(code) for name, code, *_ in result.cursor.description}
        return {name: POSTGRES_TIMES.get(code, code) for name, code in described.items()}

    try:
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
            connection.execution_options(**options)
            yield Database(url.get_backend_name(), rows, batches, types)
    except (ImportError, sqlalchemy.exc.NoSuchModuleError):
        cure = "Install 'recsys-pipeline[sql]' for PostgreSQL, or another database's own driver for SQLAlchemy."
        raise UserError(f"{label}: there is no driver for {url.drivername}. {cure}") from None
    except sqlalchemy.exc.SQLAlchemyError as error:
        # Messages reach the store and the report, and a failure to connect quotes the address.
        if isinstance(error, sqlalchemy.exc.DBAPIError) and error.statement is None:
            raise UserError(f"{label}: cannot connect. Check the address, the login and the server.") from None
        cause = str(getattr(error, "orig", None) or type(error).__name__).strip().partition("\n")[0]
        raise UserError(f"{label}: {cause}. Check `query`.") from None


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | list | dict):
        return json.dumps(value, default=str, ensure_ascii=False)
    if isinstance(value, bytes | memoryview):
        return value.hex()
    if isinstance(value, Decimal):  # 17850.0000 is still the id 17850
        return re.sub(r"\.0+$", "", f"{value:f}")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
