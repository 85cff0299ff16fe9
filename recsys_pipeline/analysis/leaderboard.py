"""Variants in the order of the objective, with how sure that order is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from recsys_pipeline.analysis.bootstrap import ALPHA, Estimates, holm, seeds_agree
from recsys_pipeline.arrays import Floats, Ints
from recsys_pipeline.sweep.variants import Variant

SHORTLIST = 3
ALIKE = 0.6  # lists that share more than this would teach little in separate arms
CONSIDERED = 40


@dataclass(frozen=True)
class Entrants:
    """Variants that differ in their seed alone are one entrant, named after the first."""

    names: list[str]
    seeds: list[list[int]]  # each entrant's rows among the variants

    @classmethod
    def of(cls, variants: Sequence[Variant]) -> Self:
        rows: dict[str, list[int]] = {}
        for row, variant in enumerate(variants):
            rows.setdefault(variant.without_seed, []).append(row)
        return cls([variants[own[0]].id for own in rows.values()], list(rows.values()))

    @cached_property
    def averaging(self) -> Floats:
        matrix = np.zeros((len(self.seeds), sum(map(len, self.seeds))))
        for entrant, rows in enumerate(self.seeds):
            matrix[entrant, rows] = 1 / len(rows)
        return matrix


def standings(entrants: Entrants, by_variant: Estimates) -> pd.DataFrame:
    """Each entrant against the leader. The tests are two-sided, which leaves room for the leader's luck."""
    values = by_variant.combine(entrants.averaging)
    order = np.lexsort((np.array(entrants.names), -values.value.round(12)))
    values, seeds = values[order], [by_variant.value[entrants.seeds[at]] for at in order]
    gaps = values[[0]] - values
    p_value = np.append(1.0, holm(gaps.p_value[1:]))
    agree = np.array([seeds_agree(seeds[0], own) for own in seeds])
    return pd.DataFrame(
        {
            "rank": np.arange(1, len(order) + 1),
            "variant": np.array(entrants.names)[order],
            "value": values.value,
            "low": values.low,
            "high": values.high,
            "distinguishable": (p_value <= ALPHA) & agree,
            "gap": gaps.value,
            "gap_low": gaps.low,
            "gap_high": gaps.high,
            "p_value": p_value,
            "detectable": gaps.detectable(len(order) - 1),
            "seeds": list(map(len, seeds)),
            "seed_spread": list(map(np.ptp, seeds)),
            "seeds_agree": pd.array([None, *agree[1:]], "boolean"),
        }
    )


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
