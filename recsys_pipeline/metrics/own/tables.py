"""The tables that a user's metric reads."""

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.arrays import Ints, Mask
from recsys_pipeline.metrics.targets import Targets

EXTRA = "extra_"
OF_THE_LOG = ("popularity", "value", "revenue")


def item_frame(items: pa.Table, popularity: Ints | None) -> pd.DataFrame:
    """A row for each item. A column that nothing fills is left out, so that reading it is an error and not a 0.

    >>> items = pa.table({"item_id": ["a", "b"], "title": pa.nulls(2), "extra_margin": ["1.5", None]})
    >>> item_frame(items, None).to_dict("list")
    {'item_id': ['a', 'b'], 'margin': [1.5, nan]}
    """
    frame = pd.DataFrame(index=pd.RangeIndex(items.num_rows))
    usual = [name for name in items.column_names if not name.startswith(EXTRA)]
    for name in usual:
        if items[name].null_count < items.num_rows or name == "item_id":
            frame[name] = items[name].to_pandas()
    if "categories" in frame:
        frame["categories"] = pd.Series([names or [] for names in items["categories"].to_pylist()], dtype=object)
    if popularity is not None:
        frame["popularity"] = np.pad(popularity, (0, items.num_rows - len(popularity)))
    for name in items.column_names:
        if name.startswith(EXTRA):
            plain = name.removeprefix(EXTRA)
            frame[name if plain in frame or plain in OF_THE_LOG else plain] = _typed(items[name].to_pandas())
    return frame


def target_frame(items: pd.DataFrame, targets: Targets) -> tuple[pd.DataFrame, Mask]:
    """A row for each target that a list could hit, and which those are."""
    can_be_hit = targets.item < len(items)
    frame = items.take(targets.item[can_be_hit]).reset_index(drop=True)
    for name, column in (("value", targets.value), ("revenue", targets.revenue)):
        if column is not None and not np.isnan(column).all():
            frame[name] = column[can_be_hit]
    return frame, can_be_hit


def _typed(column: pd.Series) -> pd.Series:
    """Extra columns are read as text. Those that hold nothing but numbers, or true and false, become numbers."""
    if pd.api.types.infer_dtype(column) not in ("string", "empty"):
        return column
    text = column.astype(object).where(column.notna(), None)
    numbers = pd.to_numeric(text.map(lambda cell: cell and {"true": 1, "false": 0}.get(cell.lower(), cell)), "coerce")
    return numbers.astype(float) if numbers.count() == column.count() else column
