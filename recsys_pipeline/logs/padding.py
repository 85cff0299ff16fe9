"""Leaving out the filler with which libraries pad a short list."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

FILLERS = ("-1", "-1.0", "[PAD]", "<PAD>", "<pad>", "nan", "NaN", "None", "null")
NO_SCORE = -3.4e38  # implicit and faiss fill up with the lowest float32


def without_padding(rows: pa.Table) -> tuple[pa.Table, str | None]:
    """Lists or a test without their filler, and a sentence that says what was left out."""
    is_filler = _is_among(rows["item_id"], FILLERS) | _is_zero_filler(rows)
    if "score" in rows.column_names:
        is_filler |= rows["score"].to_numpy() <= NO_SCORE
    if not is_filler.any():
        return rows, None
    first = rows.slice(int(is_filler.argmax()), 1).to_pylist()[0]
    example = f"the item {first['item_id']}" + (f" with the score {first['score']:g}" if "score" in first else "")
    return rows.filter(
        ~is_filler
    ), f"{is_filler.sum():,} of {len(rows):,} rows are padding, such as {example}, and are left out."


def _is_among(items: pa.ChunkedArray, spellings: tuple[str, ...]) -> np.ndarray:
    """For a column of numbers, the first spelling is the one that counts."""
    if pa.types.is_dictionary(items.type):
        parts = [_is_among(pa.chunked_array([c.dictionary]), spellings)[c.indices.to_numpy()] for c in items.chunks]
        return np.concatenate([np.zeros(0, bool), *parts])
    if pa.types.is_integer(items.type) or pa.types.is_floating(items.type):
        return items.to_numpy() == int(spellings[0])
    return pc.is_in(items.cast(pa.large_string()), pa.array(spellings, pa.large_string())).to_numpy()


def _is_zero_filler(rows: pa.Table) -> np.ndarray:
    """0 is often a real item. It is filler if some list repeats it, and no list has another item after it."""
    is_zero, nothing = _is_among(rows["item_id"], ("0", "0.0")), np.zeros(len(rows), bool)
    order = next((name for name in ("rank", "score") if name in rows.column_names), None)
    if not order or not is_zero.any():
        return nothing
    lists = [name for name in ("query_id", "variant", "fold") if name in rows.column_names]
    zeros = rows.filter(is_zero).select(lists).to_pandas()
    if not zeros.duplicated().any():
        return nothing
    places = rows.select(lists).to_pandas().assign(place=rows[order].to_numpy() * (1.0 if order == "rank" else -1.0))
    first_zero = places[is_zero].groupby(lists, observed=True).place.min()
    last_other = places[~is_zero].groupby(lists, observed=True).place.max()
    return nothing if (first_zero - last_other < 0).any() else is_zero
