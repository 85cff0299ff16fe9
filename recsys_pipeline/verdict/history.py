"""The objective week by week, and whether the latest week breaks from those before it."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from recsys_pipeline.verdict.bootstrap import Estimates, bootstrap, by_user
from recsys_pipeline.verdict.leaderboard import SeedGroups
from recsys_pipeline.verdict.query_values import QueryValues

FEWEST_EARLIER, MOST_EARLIER = 3, 12  # folds that say what is usual
FALSE_ALARMS = 0.01  # for each variant; this is looked at every week, so the usual 5% would cry wolf


def fold_history(groups: SeedGroups, values: QueryValues, baseline: str | None, seed: int) -> pd.DataFrame:
    """One fold's rows of the table `history`."""
    found: Estimates = bootstrap(*by_user([values]), seed=seed).combine(groups.averaging)
    by_variant = dict(zip(groups.names, found.value, strict=True))
    reference = by_variant.get(baseline or "") or np.nan
    columns = {"value": found.value, "low": found.low, "high": found.high, "lift": found.value / reference - 1}
    known = values.known
    return pd.DataFrame({"variant": groups.names, **columns, "standard_error": found.error, "known_queries": known})


def is_outdated(history: pd.DataFrame) -> pd.Series:
    """No run fits an earlier fold again, so its rows may come from other code or parameters than the latest."""
    latest = history.sort_values("fold").groupby("variant").version.transform("last")
    return (history.version != latest).fillna(True).astype(bool)


def breaks(history: pd.DataFrame, watched: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each variant whose latest value lies outside the prediction interval of its earlier ones.

    `watched` says what to call each variant. The spread of a few weeks can be small by luck, so it is taken to be at
    least their sampling error.
    """
    for variant, called in watched.items():
        rows = history[history.variant == variant].sort_values("fold").tail(MOST_EARLIER + 1)
        if len(rows) <= FEWEST_EARLIER or rows.fold.iloc[-1] != history.fold.max():
            continue
        earlier, latest = rows.iloc[:-1], rows.iloc[-1]
        sampling = (earlier.standard_error**2).mean()
        variance = max(earlier.value.var(), sampling) * (1 + 1 / len(earlier))
        variance += max(latest.standard_error**2 - sampling, 0)
        margin = stdtrit(len(earlier) - 1, 1 - FALSE_ALARMS / 2) * np.sqrt(variance)
        if abs(latest.value - earlier.value.mean()) > margin:
            other_code = " Some of those come from other code or parameters." if earlier.outdated.any() else ""
            yield (
                f"The week of {latest.fold} breaks from the past: {called}, {variant}, has {latest.value:.3g}, against "
                f"{earlier.value.min():.3g} to {earlier.value.max():.3g} in the {len(earlier)} folds before. "
                f"Check that week's log before you act on the verdict.{other_code}"
            )
