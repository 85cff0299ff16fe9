"""Users' own metrics in `evaluate`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.api.file_options import outside_table
from recsys_pipeline.api.frames import Rows, code_ids, columns_of
from recsys_pipeline.arrays import Ids, Ints, positions
from recsys_pipeline.errors import UserError
from recsys_pipeline.logs.names import first_named
from recsys_pipeline.logs.outside import ALL_OTHERS, usual_names
from recsys_pipeline.metrics.own.contract import GainMetric
from recsys_pipeline.metrics.own.definitions import OwnMetrics
from recsys_pipeline.metrics.own.gains import MetricError, failure_sentence, gains_of, idle_sentence
from recsys_pipeline.metrics.own.loading import OwnMetric, own_metric
from recsys_pipeline.metrics.own.tables import EXTRA
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.pipeline.engine.choices import CHOICES
from recsys_pipeline.study.own_metrics import TAKEN, check_names, check_places, metric_name
from recsys_pipeline.study.section import as_list
from recsys_pipeline.user_code import also_looking_in

GivenMetric: TypeAlias = str | type[GainMetric] | GainMetric
GivenMetrics: TypeAlias = GivenMetric | Sequence[GivenMetric] | Mapping[str, GivenMetric]

COLUMN_CURE = "Give `items` a table that has it."
ITEM_ROLES = ("item_id", "categories")


def load_metrics(given: GivenMetrics) -> dict[str, OwnMetric]:
    """A module that is named is looked for in the current folder too."""
    named = list(given.items()) if isinstance(given, Mapping) else [(_name_of(one), one) for one in as_list(given)]
    try:
        for _, one in named:
            check_places([one] if isinstance(one, str) else [], () if isinstance(given, Mapping) else CHOICES[TAKEN])
        check_names([name for name, _ in named], CHOICES[TAKEN])
        with also_looking_in(os.getcwd()):
            return {name: own_metric(name, one) for name, one in named}
    except ValueError as error:
        raise UserError(f"metrics: {str(error).replace('beside the study', 'in the current folder')}") from None


def _name_of(given: object) -> str:
    return metric_name(given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__))


def measure_gains(
    loaded: Mapping[str, OwnMetric], items: pd.DataFrame, targets: Targets, max_k: int
) -> tuple[OwnMetrics, list[str]]:
    """With the warnings."""
    gains, failures = {}, {}
    for name, metric in loaded.items():
        try:
            with also_looking_in(os.getcwd()):
                gains[name] = gains_of(metric, items, targets, max_k, COLUMN_CURE)
        except MetricError as error:
            failures[name] = str(error)
    warnings = [failure_sentence(name, reason) for name, reason in failures.items()]
    warnings += [idle_sentence(name) for name, found in gains.items() if not found.gain.any()]
    return OwnMetrics([metric.description for metric in loaded.values()], gains, failures), warnings


def item_table(items: Rows | None, keys: Mapping[str, Any], ids: Ids, categories: pa.ChunkedArray | None) -> pa.Table:
    """A row for each of `ids`, in the form of a study's catalogue."""
    table = pa.table({"item_id": ids})
    if items is None:
        return table
    if categories is not None:
        unlisted = pa.nulls(len(ids) - len(categories), categories.type)
        table = table.append_column("categories", pa.chunked_array([*categories.chunks, unlisted]))
    given = columns_of(items, "items", keys, ["item_id"], ["categories", ALL_OTHERS])
    coded = code_ids(given["item_id"])
    item = coded.among(positions(coded.ids, ids)).take()
    others = {name: given[name] for name in given.column_names if name.startswith(EXTRA)}
    if isinstance(items, pd.DataFrame):
        others = _other_columns(items.rename(columns=str), outside_table("items", keys).columns)
    for name, column in others.items():
        rows = _chosen_rows(item, column, len(ids))
        table = table.append_column(name, column.take(pa.array(rows, mask=rows < 0)))
    return table


def _other_columns(items: pd.DataFrame, stated: Mapping[str, str]) -> dict[str, pa.Array]:
    with_role = [first_named(items.columns, usual_names(role, stated)) for role in ITEM_ROLES]
    columns = {}
    for name, column in items.items():
        if name not in with_role:
            try:
                columns[f"{EXTRA}{name}"] = pa.array(column.astype(object) if column.dtype == "category" else column)
            except pa.ArrowException:  # its cells mix types
                columns[f"{EXTRA}{name}"] = pa.array(column.astype("string"))
    return columns


def _chosen_rows(item: Ints, column: pa.Array | pa.ChunkedArray, n_items: int) -> Ints:
    """Each item's row, or -1. As in a study, an item with several takes its most frequent value, or the lowest."""
    rows = pd.DataFrame({"item": item})[column.is_valid().to_numpy(zero_copy_only=False)]
    if rows["item"].duplicated().any():
        rows["cell"] = column.drop_null().to_pandas().astype(str).to_numpy()
        rows["times"] = rows.groupby(["item", "cell"])["item"].transform("size")
        rows = rows.sort_values(["times", "cell"], ascending=[False, True]).drop_duplicates("item")
    chosen = np.full(n_items, -1)
    chosen[rows["item"]] = rows.index
    return chosen
