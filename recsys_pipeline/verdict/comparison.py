"""The same models under two tests: does the test change who wins?"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from recsys_pipeline.significance import ALPHA, holm
from recsys_pipeline.verdict.bootstrap import ROUNDING, PerUser, bootstrap, seeds_agree
from recsys_pipeline.verdict.correlation import kendall_tau
from recsys_pipeline.verdict.leaderboard import SeedGroups, standings

ALL_PAIRS_UP_TO = 20  # with more groups, each is compared with the first test's leader


@dataclass(frozen=True)
class Comparison:
    summary: dict[str, Any]
    places: pd.DataFrame
    changes: pd.DataFrame


def compare_tests(
    groups: SeedGroups, first: PerUser, second: PerUser, seed: int = 0, far_behind: Collection[str] = ()
) -> Comparison | None:
    """Both have the same users as columns. Only those who count in both are used.

    The variants that are `far_behind` stay out of tau, the slope and R², which they alone would make look good.
    """
    both = (first.weights > 0) & (second.weights > 0)
    if both.sum() < 2 or len(groups.names) < 2:
        return None
    n, names = len(first.numerators), np.array(groups.names)
    weights = np.repeat([first.weights[both], second.weights[both]], n, axis=0)
    stacked = bootstrap(np.vstack([first.numerators, second.numerators])[:, both], weights, seed)
    a, b = stacked[:n].combine(groups.averaging), stacked[n:].combine(groups.averaging)
    order = np.argsort(-a.value, kind="stable")
    pairs = [*combinations(order, 2)] if len(order) <= ALL_PAIRS_UP_TO else [(order[0], other) for other in order[1:]]
    left, right = np.array(pairs).T
    gap_a, gap_b = a[left] - a[right], b[left] - b[right]
    change, moved = gap_b - gap_a, stacked.value[n:] - stacked.value[:n]
    agree = np.array([seeds_agree(moved[groups.seeds[i]], moved[groups.seeds[j]]) for i, j in pairs])
    p_value = holm(change.p_value)
    significant = (p_value <= ALPHA) & agree
    each_clear = (holm(gap_a.p_value) <= ALPHA) & (holm(gap_b.p_value) <= ALPHA)
    changes = pd.DataFrame(
        {
            "variant": names[left],
            "other": names[right],
            "first_gap": gap_a.value,
            "second_gap": gap_b.value,
            "change": change.value,
            "low": change.low,
            "high": change.high,
            "p_value": p_value,
            "seeds_agree": agree,
            "significant": significant,
            "reversal": significant & each_clear & (gap_a.value * gap_b.value < 0),
            "error": change.error,
            "detectable": change.detectable(len(pairs)),
        }
    )
    places = pd.DataFrame({"variant": names, "first_value": a.value, "second_value": b.value})
    for test in ("first", "second"):
        places[f"{test}_place"] = places[f"{test}_value"].rank(ascending=False, method="min").astype(int)
    x, y = (values.value[~np.isin(names, list(far_behind))] for values in (a, b))
    varies = len(x) > 1 and np.ptp(x) > 0 and np.ptp(y) > 0
    second_board = standings(groups, stacked[n:]).set_index("variant")
    # Of several that tie for first, one that wins both tests is named, so that a tie never reads as a disagreement.
    first_best, second_best = (names[order][values.value[order] >= values.value.max() - ROUNDING] for values in (a, b))
    first_winner = next((name for name in first_best if name in second_best), first_best[0])
    second_winner = first_winner if first_winner in second_best else second_board.index[0]
    summary = {
        "users": int(both.sum()),
        "pairs": len(pairs),
        "significant_changes": int(significant.sum()),
        "reversals": int(changes.reversal.sum()),
        "detectable": float(changes.detectable.median()),
        "tau": kendall_tau(x, y) if varies else np.nan,
        "slope": np.polyfit(x, y, 1)[0] if varies else np.nan,
        "r_squared": np.corrcoef(x, y)[0, 1] ** 2 if varies else np.nan,
        "first_winner": str(first_winner) if np.ptp(a.value) > ROUNDING else None,
        "second_winner": str(second_winner) if np.ptp(b.value) > ROUNDING else None,
        "winners_differ": bool(second_board.distinguishable[first_winner]),
    }
    return Comparison(summary, places.iloc[order], changes)
