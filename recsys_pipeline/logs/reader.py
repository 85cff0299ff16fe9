"""Finding the user's files, and opening one as a table of text."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.sql import Connection, identifier, literal, literals
from recsys_pipeline.study.sources import Source


def find_files(source: Source) -> list[str]:
    """The files behind paths, folders and globs, each once and in order."""
    found: set[Path] = set()
    for pattern in source.path:
        paths = [Path(pattern)] if Path(pattern).exists() else map(Path, glob.glob(pattern, recursive=True))
        files = [file for path in paths for file in (path.rglob("[!._]*") if path.is_dir() else [path])]
        if not (files := [file for file in files if file.is_file()]):
            raise UserError(f"{pattern}: no such file. Paths in a study are relative to the study file.")
        found.update(files)
    return sorted(map(str, found))


@dataclass(frozen=True)
class TextTable:
    """A file as the view `source`: its own columns as text, with `_line` and `_wanted` (by `where`)."""

    path: str
    columns: tuple[str, ...]

    def column(self, name: str | None) -> str:
        """SQL for a column's trimmed text, which is null where blank."""
        if name is None:
            return "NULL::VARCHAR"
        for column in self.columns:
            if column.strip().casefold() == name.strip().casefold():
                return f"nullif(trim({identifier(column)}), '')"
        raise UserError(f"{self.path}: there is no column '{name}'. {suggest(name, self.columns)}")

    def extras(self, source: Source) -> str:
        return "".join(f", {self.column(name)} AS {identifier('extra_' + name)}" for name in source.extra)


@contextmanager
def open_table(db: Connection, path: str, source: Source) -> Iterator[TextTable]:
    """Inside the block, whatever DuckDB cannot read becomes a message that names the file."""
    if ".parquet" in Path(path).suffixes:
        scan, first_line = f"read_parquet({literal(path)})", 1
    elif source.header:
        scan = f"read_csv({literal(path)}, all_varchar = true, header = false, names = {literals(source.header)})"
        first_line = 1
    else:
        scan, first_line = f"read_csv({literal(path)}, all_varchar = true, header = true)", 2
    try:
        db.execute(f"""
            CREATE OR REPLACE VIEW source AS
            SELECT *, coalesce(({source.where or "true"}), false) AS _wanted
            FROM (SELECT COLUMNS(*)::VARCHAR, row_number() OVER () + {first_line - 1} AS _line FROM {scan})""")
        yield TextTable(path, tuple(db.table("source").columns[:-2]))
    except duckdb.Error as error:
        raise UserError(f"{path}: {str(error).splitlines()[0]}") from None
