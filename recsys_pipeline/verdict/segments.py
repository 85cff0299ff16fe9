"""Lifts by segment: for whom, and on which items, a variant gains or loses."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys_pipeline.arrays import Ids, Mask, positions
from recsys_pipeline.metrics.exposure import GROUPS
from recsys_pipeline.metrics.fold_tests import FoldTest
from recsys_pipeline.significance import ALPHA
from recsys_pipeline.splits.training import Training
from recsys_pipeline.verdict.leaderboard import Evidence
from recsys_pipeline.verdict.lifts import compare_with, findings

FEWEST_USERS = 30  # for a finding: with fewer, p-values this small cannot be trusted
MOST_LEVELS = 20
NO_VALUE, OTHER_VALUES = "(none)", "(other)"


def activity_levels(train: Training, user_ids: Ids) -> dict[str, Mask]:
    """Each query's user is new without training events, and heavy with more than the median training user."""
    events = np.diff(train.events.offsets)
    by_query = np.append(events, 0)[positions(user_ids, train.user_ids)]
    is_heavy = by_query > np.median(events)
    return {"new": by_query == 0, "light": (by_query > 0) & ~is_heavy, "heavy": is_heavy}


def target_levels(test: FoldTest) -> Iterator[tuple[str, dict[str, Mask]]]:
    """The built-in ways of parting a test's targets."""
    targets, train, seen = test.targets, test.fold.train, test.queries.seen.tocoo()
    span = len(targets.item_ids)
    seen_pairs = pa.array(seen.row.astype(np.int64) * span + seen.col)
    is_repeat = positions(pa.array(targets.query.astype(np.int64) * span + targets.item), seen_pairs) >= 0
    yield "repeat", {"repeat": is_repeat, "explore": ~is_repeat}
    assert test.catalogue.groups is not None
    item = np.minimum(targets.item, train.n_items)
    is_new = np.append(train.exposure, 0)[item] == 0
    is_head = (test.catalogue.groups[item] == GROUPS) & ~is_new
    yield "popularity", {"head": is_head, "tail": ~is_head & ~is_new, "new": is_new}


def column_levels(table_ids: Ids, column: pa.ChunkedArray) -> dict[str, Ids]:
    """The ids that have each value of a table's column. Many numbers become quarters, and rare values one level."""
    values = pd.Series(column.to_pylist(), table_ids.to_pylist(), object).explode().dropna()
    numbers = pd.to_numeric(values, errors="coerce")
    if values.nunique() > MOST_LEVELS and numbers.notna().all():
        quarters = numbers.groupby(pd.qcut(numbers.to_numpy(), 4, duplicates="drop"), observed=True)
        values = quarters.transform("min").map("{:g}".format) + " to " + quarters.transform("max").map("{:g}".format)
    usual = values.value_counts().sort_index().nlargest(MOST_LEVELS).index
    values = values.where(values.isin(usual), OTHER_VALUES)
    return {str(level): pa.array(rows.index.unique(), pa.string()) for level, rows in values.groupby(values.to_numpy())}


def members(levels: dict[str, Ids], ids: Ids) -> dict[str, Mask]:
    """Which of these ids are in each level."""
    masks = {level: positions(ids, among) >= 0 for level, among in levels.items()}
    return masks | {NO_VALUE: ~np.any([np.zeros(len(ids), bool), *masks.values()], axis=0)}


def segment_lifts(parts: Iterable[tuple[str, str, Evidence]], baseline: str, tried: int, seed: int = 0) -> pd.DataFrame:
    """`parts` are (segment, level, evidence). A segment with one level says nothing new, and is left out.

    The variants shown were picked among `tried` on this very data, so p-values are multiplied by that number, and by
    the number of levels.
    """
    frames = [
        compare_with(baseline, part, seed).assign(segment=segment, level=level, users=part.estimates(seed).users)
        for segment, level, part in parts
        if part.known_queries
    ]
    if not frames:
        return pd.DataFrame()
    rows = pd.concat(frames, ignore_index=True)
    rows = rows[rows.groupby("segment")["level"].transform("nunique") > 1]
    p_value = np.minimum(1.0, rows.raw_p_value * tried * len(rows[["segment", "level"]].drop_duplicates()))
    is_clear = (p_value <= ALPHA) & (rows.users >= FEWEST_USERS) & (rows.finding != "none")
    return rows.assign(p_value=p_value, finding=findings(rows.value - rows.baseline_value, is_clear))
