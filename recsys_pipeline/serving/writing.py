"""Writing an export, so that a reader sees either the earlier file or the whole new one."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recsys_pipeline.errors import UserError
from recsys_pipeline.hashing.fingerprint import fingerprint
from recsys_pipeline.locations import filesystem, is_url, refuse_a_password
from recsys_pipeline.logs.text import COMPRESSIONS

SUFFIXES = (".parquet", ".csv", ".csv.gz", ".csv.zst")


def check_output(output: str) -> None:
    refuse_a_password(output)
    if not output.lower().endswith(SUFFIXES):
        raise UserError(f"{output}: the name says which format to write. End it in one of {', '.join(SUFFIXES)}.")
    if not is_url(output) and (os.path.isdir(output) or not Path(output).parent.is_dir()):
        raise UserError(f"{output}: it is a folder, or its folder does not exist. Name a file in one that does.")


def write_export(tables: Iterable[pa.Table], schema: pa.Schema, output: str, scratch: Path) -> int:
    """Gives the number of rows. They gather in the file `scratch`, so that a kill leaves nothing beside the output."""
    rows, name = 0, os.path.basename(output).lower()
    writer_class = pq.ParquetWriter if name.endswith(".parquet") else pyarrow.csv.CSVWriter
    with (
        pa.output_stream(scratch, COMPRESSIONS.get(Path(name).suffix)) as stream,
        writer_class(stream, schema) as writer,
    ):
        for table in tables:
            writer.write_table(table)
            rows += table.num_rows
    if is_url(output):
        with filesystem(output) as files:
            files.put_file(str(scratch), output)
    else:
        _copy_into_place(scratch, Path(output))
    return rows


def _copy_into_place(finished: Path, output: Path) -> None:
    """A file can be renamed only within one disk. The copy's name is fixed for each store, so none pile up."""
    copy = output.with_name(f".{output.name}.{fingerprint(str(finished.parent))[:8]}")
    try:
        shutil.copyfile(finished, copy)
        copy.replace(output)
    finally:
        copy.unlink(missing_ok=True)
