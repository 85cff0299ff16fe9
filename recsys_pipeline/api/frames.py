"""The user's frames or files as Arrow columns, and their ids as numbers."""

import os
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit

from recsys_pipeline.arrays import Ids, Ints, positions
from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.logs.delimited import same_name
from recsys_pipeline.logs.outside import MAY_BE_BLANK, NUMBERS, read_outside, usual_names

Rows: TypeAlias = pd.DataFrame | str | os.PathLike[str]

TABLE_SPAN = 50_000_000  # integer ids within such a range are looked up in a table, not hashed


def label_of(rows: Rows, what: str) -> str:
    return what if isinstance(rows, pd.DataFrame) else os.fspath(rows)


def columns_of(rows: Rows, what: str, required: Sequence[str], optional: Sequence[str] = ()) -> pa.Table:
    if not isinstance(rows, pd.DataFrame):
        return read_outside(os.fspath(rows), required, optional)
    columns: dict[str, pa.Array] = {}
    for role in (*required, *optional):
        name = next((own for usual in usual_names(role) for own in rows if same_name(str(own), usual)), None)
        if name is None and role in required:
            wanted = role.replace("query", "user")
            raise UserError(f"{what}: there is no column '{wanted}'. {suggest(wanted, map(str, rows))}")
        if name is None or (role == "score" and "rank" in columns):
            continue
        column = rows[name]
        if role in NUMBERS and not pd.api.types.is_numeric_dtype(column):
            raise UserError(f"{what}: the column '{name}' must hold numbers.")
        if column.dtype == object and role != "categories":
            column = column.astype("string")
        columns[role] = pa.array(column)
        if columns[role].null_count and role not in MAY_BE_BLANK:
            raise UserError(f"{what}: '{name}' is missing in row {column.isna().idxmax()}. Mend or remove that row.")
    return pa.table(columns)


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


def spelling_warnings(what: str, tested: Ids, listed: Ids) -> list[str]:
    """Ids are text, so 17850.0 is not 17850. Where that looks unintended, say so."""
    missing, spare = (own.filter(positions(own, other) < 0) for own, other in ((tested, listed), (listed, tested)))
    plain = [
        pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(own, "NFKD")), r"\.0+$", "")
        for own in (missing, spare)
    ]
    if len(twins := np.flatnonzero((found := positions(*plain)) >= 0)):
        example = f"{missing[twins[0]].as_py()!a} and {spare[found[twins[0]]].as_py()!a}"
        return [f"{len(twins):,} {what} ids do not match, because the test and the lists spell them as {example}."]
    if len(missing) == len(tested):
        return [f"No {what} of the test, such as '{tested[0]}', is in any list. Are ids spelled alike?"]
    return []


@njit(cache=True, nogil=True)
def _present(raw: Ints, base: int, size: int) -> Ints:
    present = np.zeros(size, np.uint8)
    for value in raw:
        present[np.uint64(value - base)] = 1
    return present


@njit(cache=True, nogil=True)
def _look_up(raw: Ints, base: int, lookup: Ints) -> Ints:
    codes = np.empty(len(raw), np.int32)
    for row in range(len(raw)):
        codes[row] = lookup[np.uint64(raw[row] - base)]
    return codes
