"""The files that a query on a DuckDB file reads beside it, directly or through views and macros."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from recsys_pipeline.locations import is_url, version_of
from recsys_pipeline.logs.databases import Database, open_database
from recsys_pipeline.sql import literal, literals, reader
from recsys_pipeline.study.sources import Source

# Any other table function, such as an extension's, may read anything.
READS_FILES = r"glob|parquet_scan|read_(parquet|csv|json|ndjson|text|blob|xlsx)(_objects)?(_auto)?"
READS_NOTHING = r"range|generate_series|unnest|json_each|json_tree"
READS_THE_CLOCK = (
    r"now|today|age|ago|transaction_timestamp|localtime(stamp)?|(get_)?current_(date|(local)?time(stamp)?)"
)
DEFINITIONS = """
    SELECT view_name AS name, regexp_replace(sql, '^CREATE VIEW ("[^"]*"|[^"])*? AS ', '') AS sql, 'view' AS kind
    FROM duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT function_name, if(function_type = 'macro', 'SELECT ', '') || macro_definition, 'macro'
    FROM duckdb_functions() WHERE NOT internal"""

Node: TypeAlias = dict[str, Any]  # of DuckDB's syntax tree


def named_paths(source: Source) -> set[str | None]:
    """What the query and its views read outside the database. None stands for what cannot be told."""
    with open_database(source) as database:
        return set(_paths_of(source.query or "", database, database.rows(DEFINITIONS)))


def outside_paths(source: Source) -> list[str] | None:
    """Files, folders and globs. None where the rows may depend on more, such as a computed path or today's date."""
    paths = named_paths(source)
    local = sorted(path for path in paths if path and not is_url(path))
    return local if len(local) == len(paths) else None


def path_versions(paths: list[str]) -> dict[str, str]:
    """Of the files that DuckDB finds there. Unlike ours, its wildcards reach hidden files."""
    if not paths:
        return {}
    patterns = literals([*paths, *(f"{path}/**" for path in paths)])
    with reader() as db:
        return {file: version_of(file) for (file,) in db.execute(f"FROM glob({patterns}) ORDER BY 1").fetchall()}


def _paths_of(sql: str, database: Database, unvisited: list[dict[str, str]]) -> Iterator[str | None]:
    """None stands for what cannot be known. Names are matched without their schema, which can only find too much."""
    macros, waiting = {one["name"].lower() for one in unvisited if one["kind"] == "macro"}, [sql]
    while waiting:
        tree = json.loads(database.rows(f"SELECT json_serialize_sql({literal(waiting.pop())}) AS tree")[0]["tree"])
        if tree["error"]:
            yield None
        for node in _nodes(tree):
            name = (node.get("table_name") or node.get("function_name") or "").lower()
            waiting += [one["sql"] for one in unvisited if one["name"].lower() == name]
            unvisited = [one for one in unvisited if one["name"].lower() != name]
            yield from _paths_at(node, macros)


def _paths_at(node: Node, macros: set[str]) -> Iterator[str | None]:
    if node.get("type") == "BASE_TABLE":  # `FROM 'log.csv'`, or without the quotes a table `csv` in a schema `log`
        name = ".".join(filter(None, (node[part] for part in ("catalog_name", "schema_name", "table_name"))))
        if "." in name:
            yield name
    elif node.get("type") == "TABLE_FUNCTION":
        name, arguments = node["function"]["function_name"].lower(), node["function"]["children"]
        if re.fullmatch(READS_FILES, name) and arguments:
            paths = arguments[0]["children"] if arguments[0].get("function_name") == "list_value" else arguments[:1]
            yield from (path["value"].get("value") if path["class"] == "CONSTANT" else None for path in paths)
        elif name not in macros and not re.fullmatch(READS_NOTHING, name):
            yield None
    elif re.fullmatch(READS_THE_CLOCK, _called(node), re.IGNORECASE):
        yield None


def _called(node: Node) -> str:
    """`current_date` and its like need no brackets, and so are parsed as columns."""
    column = ".".join(node["column_names"]) if node.get("type") == "COLUMN_REF" else ""
    return node.get("function_name") or (column if column.lower().startswith(("current_", "localtime")) else "")


def _nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _nodes(branch)
