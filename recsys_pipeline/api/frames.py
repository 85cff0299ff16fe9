"""The user's frames or files as Arrow columns, and their ids as numbers."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.api.file_options import outside_table
from recsys_pipeline.arrays import Ids, Ints
from recsys_pipeline.errors import UserError
from recsys_pipeline.kernel import kernel
from recsys_pipeline.logs.ids import ROUNDED, ROUNDED_FAULT
from recsys_pipeline.logs.names import first_named
from recsys_pipeline.logs.nesting import NESTED, is_nested
from recsys_pipeline.logs.outside import LIST_NAMES, MAY_BE_BLANK, NUMBERS, no_column, read_outside, usual_names
from recsys_pipeline.logs.packed import packed_ids
from recsys_pipeline.logs.reader import QUOTED_CHARACTERS

Rows: TypeAlias = pd.DataFrame | str | os.PathLike[str]

TABLE_SPAN = 50_000_000  # integer ids within such a range are looked up in a table, not hashed


def label_of(rows: Rows, what: str) -> str:
    return os.fspath(rows) if isinstance(rows, str | os.PathLike) else what


def columns_of(
    rows: Rows, what: str, keys: Mapping[str, Any], required: Sequence[str], optional: Sequence[str] = ()
) -> pa.Table:
    """`keys` say how to read a file. For a frame, only their `columns` count."""
    if isinstance(rows, str | os.PathLike):
        return read_outside(outside_table(rows, keys), required, optional)
    if not isinstance(rows, pd.DataFrame):
        raise UserError(f"{what}: give a pandas frame or a path, and not a {type(rows).__name__}.")
    rows, stated = rows.rename(columns=str), outside_table(what, keys).columns
    items = first_named(rows.columns, [*usual_names("item_id", stated), *LIST_NAMES])
    if items and len(rows) and _is_list(rows[items].iloc[0]):
        return _columns_of_lists(rows, what, stated, required, optional)
    columns: dict[str, pa.Array] = {}
    for role in (*required, *optional):
        name = first_named(rows.columns, usual_names(role, stated))
        if name is None and role in required:
            raise no_column(what, role, stated, list(rows.columns))
        if name is None or (role == "score" and "rank" in columns):
            continue
        column = rows[name]
        if role == "judgement":
            column = pd.to_numeric(column, errors="coerce")
        if role in NUMBERS and not pd.api.types.is_numeric_dtype(column):
            raise UserError(f"{what}: the column '{name}' must hold numbers.")
        if column.dtype == object and role != "categories":
            column = column.astype("string")
        columns[role] = pa.array(column)
        if columns[role].null_count and role not in MAY_BE_BLANK:
            raise UserError(f"{what}: '{name}' is missing in row {column.isna().idxmax()}. Mend or remove that row.")
    return pa.table(columns)


def _is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple | set | np.ndarray) or (str(cell)[:1] == "[" and is_nested(str(cell)))


def _columns_of_lists(
    rows: pd.DataFrame, what: str, stated: Mapping[str, str], required: Sequence[str], optional: Sequence[str]
) -> pa.Table:
    """A frame with lists in its cells is read as a file would be, so that both follow the same rules."""
    with tempfile.TemporaryDirectory(prefix="recsys-") as folder:
        path = os.path.join(folder, "rows.parquet")
        try:
            rows.to_parquet(path, index=False)
            return read_outside(outside_table(path, {"columns": stated}), required, optional)
        except pa.ArrowException as error:
            raise UserError(f"{what}: its lists mix types ({error.args[0]}). Give one row for each item.") from None
        except UserError as error:
            raise UserError(str(error).replace(f"{path} line", f"{what} row").replace(path, what)) from None


def refuse_false_items(label: str, ids: Ids) -> None:
    """`ids` are the distinct cells of a column of items."""
    if len(rounded := ids.filter(pc.match_substring_regex(ids, f"^(?:{ROUNDED})$"))):
        raise UserError(f"{label}: {rounded[0].as_py()}{ROUNDED_FAULT}.")
    nested = ids.filter(pc.match_substring_regex(ids, f"^(?:{NESTED})$"))
    if len(nested):
        cell = nested[0].as_py()[:QUOTED_CHARACTERS]
        raise UserError(f"{label}: {cell} is a list or an object, and no id. Give one row for each element.")
    if packed := packed_ids(ids):
        raise UserError(
            f"{label}: '{packed.example[:QUOTED_CHARACTERS]}' looks like several ids. For a file, pass "
            f"--separator '{packed.separator}'. In a frame, make each cell a list. "
            "If it is one id, join its parts with _."
        )


class Coded(NamedTuple):
    """Row r has the id `ids[lookup[raw[r] - base]]`. Large columns are never copied."""

    raw: Ints
    base: int
    lookup: Ints
    ids: Ids

    def among(self, numbers: Ints) -> "Coded":
        """With `numbers[i]` in place of id i's own number."""
        return self._replace(lookup=np.append(numbers, -1).astype(np.int32)[self.lookup])

    def take(self, rows: slice | Ints = slice(None)) -> Ints:
        return _look_up(np.ascontiguousarray(self.raw[rows]), self.base, self.lookup)


def code_ids(column: pa.ChunkedArray) -> Coded:
    """Ids are compared as text, so 7, 7.0 and "7" are one id, and "007" is another."""
    if not len(column):
        return Coded(np.zeros(0, np.int64), 0, np.zeros(0, np.int32), pa.array([], pa.string()))
    if pa.types.is_floating(column.type) and pc.all(pc.equal(column, pc.floor(column))).as_py():
        column = column.cast(pa.int64(), safe=False)
    if pa.types.is_signed_integer(column.type):
        raw = column.to_numpy()
        low, high = int(raw.min()), int(raw.max())
        if high - low < TABLE_SPAN:
            return _by_table(raw, low, high, None)
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    encoded = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return _by_table(encoded.indices.to_numpy(), 0, len(encoded.dictionary) - 1, encoded.dictionary)


def _by_table(raw: Ints, low: int, high: int, dictionary: pa.Array | None) -> Coded:
    used = np.flatnonzero(_present(raw, low, high - low + 1))
    lookup = np.full(high - low + 1, -1, np.int32)
    lookup[used] = np.arange(len(used))
    ids = pa.array(used + low) if dictionary is None else dictionary.take(used)
    return Coded(raw, low, lookup, ids.cast(pa.string()))


def union(*ids: Ids) -> Ids:
    """Sorted as text, so that the lower number wins a tie."""
    return pa.concat_arrays([pa.array([], pa.string()), *ids]).unique().sort()


def _present_reference(raw: Ints, base: int, size: int) -> Ints:
    """What `_present` computes, in plain NumPy."""
    return np.isin(np.arange(base, base + size), raw).astype(np.uint8)


@kernel()
def _present(raw: Ints, base: int, size: int) -> Ints:
    present = np.zeros(size, np.uint8)
    for value in raw:
        present[np.uint64(value - base)] = 1
    return present


def _look_up_reference(raw: Ints, base: int, lookup: Ints) -> Ints:
    """What `_look_up` computes, in plain NumPy."""
    return lookup[raw - base]


@kernel()
def _look_up(raw: Ints, base: int, lookup: Ints) -> Ints:
    codes = np.empty(len(raw), np.int32)
    for row in range(len(raw)):
        codes[row] = lookup[np.uint64(raw[row] - base)]
    return codes
