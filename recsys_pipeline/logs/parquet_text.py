"""A Parquet file's typed columns as the text that a CSV export of them would hold."""

from collections.abc import Collection

from duckdb.sqltypes import DuckDBPyType

from recsys_pipeline.sql import Connection, identifier, literal, scalar

NESTED_TYPES = ("list", "array", "struct", "map")


def instant_columns(db: Connection, file_sql: str) -> list[str]:
    """The times that are in UTC by the format's rules, though DuckDB reads them without a zone.

    They are Spark's INT96, and those of writers that are older than Parquet's logical types.
    """
    is_legacy = "converted_type IN ('TIMESTAMP_MILLIS', 'TIMESTAMP_MICROS') AND logical_type IS NULL"
    return scalar(db, f"SELECT list(name) FROM parquet_schema({file_sql}) WHERE type = 'INT96' OR ({is_legacy})") or []


def text_sql(value: str, name: str, kind: DuckDBPyType, instants: Collection[str]) -> str:
    text = f"{value}::VARCHAR"
    if kind.id in ("double", "float", "decimal"):
        # pandas stores whole numbers as floats once one is missing, and Oracle as decimals. 17850.0 is still 17850.
        return rf"regexp_replace(nullif({text}, 'nan'), '\.0+$', '')"
    if kind.id == "blob":  # Impala and Hive write text as plain bytes
        return f"coalesce(try(decode({value})), {text})"
    return f"{text} || '+00'" if kind.id.startswith("timestamp") and name in instants else text


def json_sql(value: str, name: str, kind: DuckDBPyType, instants: Collection[str]) -> str:
    """A list or a struct as JSON, whose values are spelled as they would be in columns of their own."""
    return f"to_json({_respelled(value, name, kind, instants)})::VARCHAR"


def _respelled(value: str, name: str, kind: DuckDBPyType, instants: Collection[str], depth: int = 0) -> str:
    if kind.id in ("list", "array"):
        element = _respelled(f"element{depth}", "element", DuckDBPyType(kind.children[0][1]), instants, depth + 1)
        return f"list_transform({value}, lambda element{depth}: {element})"
    if kind.id == "struct":
        fields = ", ".join(
            f"{identifier(key)} := {_respelled(f'{value}[{literal(key)}]', key, DuckDBPyType(inner), instants, depth)}"
            for key, inner in kind.children
        )
        return f"CASE WHEN {value} NOT NULL THEN struct_pack({fields}) END"
    return value if kind.id == "map" else text_sql(value, name, kind, instants)
