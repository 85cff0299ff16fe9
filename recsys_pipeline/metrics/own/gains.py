"""Running a user's metric on one test. This is the only place where its methods are called."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Floats
from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.own.loading import OwnMetric
from recsys_pipeline.metrics.own.tables import target_frame
from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.user_code import importing

LARGEST_GAIN = 1e100  # the statistics square sums of gains


class Gains(NamedTuple):
    gain: Floats  # of each target, or else of each item
    discount: Floats  # of each place


class MetricError(UserError):
    """A user's metric has failed. The others go on."""


def gains_of(metric: OwnMetric, items: pd.DataFrame, targets: Targets, max_k: int, column_cure: str) -> Gains:
    """`items` is an `item_frame`. `column_cure` says how a further column gets into it."""
    if metric.description.counts == "hits":
        rows, counted = target_frame(items, targets)
    else:
        rows, counted = items, np.ones(len(items), bool)
    ranks = np.arange(1, max_k + 1)
    with _users_method("its constructor"):
        instance = metric.make()
    with _users_method("gain()"):
        try:
            given: object = instance.gain(_private_copy(rows)) if len(rows) else []
        except (KeyError, AttributeError) as error:
            if (column := _wanted_column(error)) is None:
                raise
            raise MetricError(
                f"gain() finds no column '{column}' among {', '.join(rows.columns)}. {column_cure}"
            ) from None
    with _users_method("discount()"):
        given_discount = instance.discount(ranks)

    gain = np.zeros(len(counted))
    gain[counted] = _numbers("gain()", given, len(rows), "row")
    if len(faulty := rows.item_id[~(np.abs(gain[counted]) <= LARGEST_GAIN)].unique()):
        raise MetricError(
            f"gain() gave NaN or infinity for {len(faulty):,} of {rows.item_id.nunique():,} items, such as "
            f"'{faulty[0]}'. If the item table lacks them or their cell is blank, say what they gain, as with "
            ".fillna(0)."
        )
    discount = _numbers("discount()", given_discount, max_k, "rank")
    if not (np.isfinite(discount).all() and discount.min() >= 0 and discount[0] > 0):
        raise MetricError("discount() must give finite numbers: above 0 for rank 1, and at least 0 for the others.")
    return Gains(gain, discount)


def failure_sentence(name: str, reason: str) -> str:
    return f"The metric {name} failed: {reason}"


def idle_sentence(name: str) -> str:
    return f"The metric {name} gives everything a gain of 0, so it cannot tell variants apart."


@contextmanager
def _users_method(what: str) -> Iterator[None]:
    """What it prints must not end up among the results on stdout."""
    try:
        with importing(), redirect_stdout(sys.stderr), np.errstate():
            yield
    except MetricError:
        raise
    except SystemExit:
        raise MetricError(f"{what} called sys.exit().") from None
    except Exception as error:
        raise MetricError(f"{what} raised {type(error).__name__}: {str(error).rstrip('.')}.") from None


def _private_copy(rows: pd.DataFrame) -> pd.DataFrame:
    """What one metric does to its table must not reach the next. A frame's own copy shares the lists in its cells."""
    copy = rows.copy()
    return copy.assign(categories=copy.categories.map(list)) if "categories" in copy else copy


def _wanted_column(error: KeyError | AttributeError) -> str | None:
    """None unless it was a frame that raised the error, and not a dictionary of the user's."""
    if isinstance(error, AttributeError):
        return error.name if isinstance(error.obj, pd.DataFrame) else None
    step, name = error.__traceback__, error.args[0] if error.args else None
    while step:
        if step.tb_frame.f_code is pd.DataFrame.__getitem__.__code__ and step.tb_frame.f_locals.get("key") is name:
            return str(name)
        step = step.tb_next
    return None


def _numbers(what: str, given: object, count: int, each: str) -> Floats:
    if isinstance(given, pd.Series) and given.index.sort_values().equals(pd.RangeIndex(count)):
        given = given.sort_index()  # a metric may have sorted its table
    try:
        cells: Any = np.ma.asarray(given.to_numpy(object, na_value=np.nan) if isinstance(given, pd.Series) else given)
    except (TypeError, ValueError):
        raise MetricError(f"{what} must give one number for each {each}.") from None
    if cells.shape != (count,):
        found = "nothing" if given is None else "a single value" if not cells.shape else f"the shape {cells.shape}"
        raise MetricError(f"{what} gave {found}, and must give one number for each of its {count:,} {each}s.")
    if cells.dtype.kind not in "biuf":
        others = [cell for cell in cells.compressed() if not isinstance(cell, int | float | np.number | np.bool_)]
        # A column with one stray word is text throughout, and that word is the one to show.
        words = [cell for cell in others if isinstance(cell, str) and pd.isna(pd.to_numeric(cell, "coerce"))]
        if others or cells.dtype.kind == "c":
            example = str((words or others or cells)[0])[:40]
            raise MetricError(
                f"{what} gave '{example}', which is no number. A column holds text if any of its cells is no number."
            )
    return np.ma.filled(cells.astype(float), np.nan)
