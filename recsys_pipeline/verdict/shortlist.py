"""Which variants to put into an A/B test."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from recsys_pipeline.arrays import Ints

SHORTLIST = 3
ALIKE = 0.6  # lists that share more than this would teach little in separate arms
CONSIDERED = 40


def shortlist(board: pd.DataFrame, top_of: Callable[[str], Ints]) -> pd.DataFrame:
    """The leader, and the best others whose lists are unlike those already chosen. `top_of` gives top-k lists."""
    leader, *others = board.head(CONSIDERED).to_dict("records")
    chosen, tops = [leader | {"overlap": np.nan}], [top_of(leader["variant"])]
    passed = []
    for row in others:
        if len(chosen) == SHORTLIST or (len(chosen) > 1 and row["distinguishable"]):
            break
        top = top_of(row["variant"])
        row["overlap"] = max(_overlap(top, other) for other in tops)
        if row["overlap"] <= ALIKE and row["value"] >= leader["value"] / 2:
            chosen.append(row)
            tops.append(top)
        else:
            passed.append(row)
    if len(chosen) == 1 and passed:  # nothing is both good and unlike the leader
        chosen.append(min(passed, key=lambda row: (row["value"] < leader["value"] / 2, row["overlap"])))
    columns = ["variant", "rank", "value", "low", "high", "distinguishable", "overlap"]
    return pd.DataFrame(chosen)[columns]


def _overlap(first: Ints, second: Ints) -> float:
    queries, span = np.arange(len(first))[:, None], max(first.max(), second.max()) + 1
    keys = [(queries * span + lists)[lists >= 0] for lists in (first, second)]
    return np.isin(*keys).sum() / max(len(keys[0]), 1)
