"""Writing an export, so that a reader sees either the earlier file or the whole new one."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import filesystem, is_url

SUFFIXES = (".parquet", ".csv", ".csv.gz", ".csv.zst")


def check_output(output: str) -> None:
    if not output.lower().endswith(SUFFIXES):
        raise UserError(f"{output}: the name says which format to write. End it in one of {', '.join(SUFFIXES)}.")
    if not is_url(output) and (os.path.isdir(output) or not Path(output).parent.is_dir()):
        raise UserError(f"{output}: it is a folder, or its folder does not exist. Name a file in one that does.")


def write_export(tables: Iterable[pa.Table], schema: pa.Schema, output: str) -> int:
    """Gives the number of rows."""
    rows, name = 0, os.path.basename(output).lower()
    beside = None if is_url(output) else Path(output).parent  # a file can be renamed only within one disk
    with tempfile.TemporaryDirectory(prefix=".recsys-", dir=beside) as folder:
        partial = os.path.join(folder, name)
        writer_class = pq.ParquetWriter if name.endswith(".parquet") else pyarrow.csv.CSVWriter
        with pa.output_stream(partial) as stream, writer_class(stream, schema) as writer:
            for table in tables:
                writer.write_table(table)
                rows += table.num_rows
        if is_url(output):
            with filesystem(output) as files:
                files.put_file(partial, output)
        else:
            os.replace(partial, output)
    return rows
