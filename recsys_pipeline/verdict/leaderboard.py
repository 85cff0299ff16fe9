"""Variants in the order of the objective, with how sure that order is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from recsys_pipeline.arrays import Floats
from recsys_pipeline.significance import ALPHA, holm
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.bootstrap import Estimates, bootstrap, by_user, seeds_agree
from recsys_pipeline.verdict.correlation import kendall_tau
from recsys_pipeline.verdict.query_values import QueryValues


@dataclass(frozen=True)
class SeedGroups:
    """Variants that differ in their seed alone are one group, named after the first."""

    names: list[str]
    seeds: list[list[int]]  # each group's rows among the variants

    @classmethod
    def of(cls, variants: Sequence[Variant]) -> Self:
        rows: dict[str, list[int]] = {}
        for row, variant in enumerate(variants):
            rows.setdefault(variant.without_seed, []).append(row)
        return cls([variants[seeds[0]].id for seeds in rows.values()], list(rows.values()))

    @cached_property
    def averaging(self) -> Floats:
        matrix = np.zeros((len(self.seeds), sum(map(len, self.seeds))))
        for group, rows in enumerate(self.seeds):
            matrix[group, rows] = 1 / len(rows)
        return matrix


def standings(groups: SeedGroups, by_variant: Estimates) -> pd.DataFrame:
    """Each seed group against the leader. The tests are two-sided, which leaves room for the leader's luck."""
    values = by_variant.combine(groups.averaging)
    order = np.lexsort((np.array(groups.names), -values.value.round(12)))
    values, seeds = values[order], [by_variant.value[groups.seeds[at]] for at in order]
    gaps = values[[0]] - values
    p_value = np.append(1.0, holm(gaps.p_value[1:]))
    agree = np.array([seeds_agree(seeds[0], others) for others in seeds])
    return pd.DataFrame(
        {
            "rank": np.arange(1, len(order) + 1),
            "variant": np.array(groups.names)[order],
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


class Measure(NamedTuple):
    """What variants are ranked by."""

    objective: Objective  # with its test named
    words: str
    metric: str  # as in the table `lifts`
    k: int | None

    @property
    def short(self) -> str:
        return f"{self.metric}@{self.k}" if self.k else self.metric

    @classmethod
    def of_lists(cls, objective: Objective) -> Self:
        named = objective.model_copy(update={"test": None if objective.test == "logged" else objective.test})
        return cls(objective, str(named), objective.metric, objective.k)


class LeaderboardFacts(BaseModel):
    kind: str  # recommender or ranker
    objective: Objective  # with its test named
    measure: str  # the objective in words
    leader: str
    full_leader: str  # without debiasing or a hedge
    debiased_leader: str | None = None  # where the objective hedges between the two
    folds: int
    folds_won: int
    fold_tau: float | None  # the mean over pairs of folds
    missing_folds: list[str] = []  # validation folds that failed or were not built
    # The decision says what a scored holdout shows. Earlier releases wrote the last two here.
    holdout: Literal["none", "missing", "sealed", "scored", "confirmed", "contradicted"] = "none"
    holdout_rank: int | None = None
    holdout_leader: str | None = None

    @property
    def rivals(self) -> dict[str, str]:
        """The winners of the full and of the debiased test, each with its test, where they differ."""
        debiased = self.debiased_leader or (self.full_leader if self.objective.iqr_coef is None else self.leader)
        return {} if debiased == self.full_leader else {self.full_leader: "full", debiased: "debiased"}

    @property
    def ranks_lists(self) -> bool:
        """If not, the study has only rankers, to which nothing that needs lists applies."""
        return self.kind == "recommender"


@dataclass(frozen=True)
class Evidence:
    """Per-query values of the same variants, by fold."""

    groups: SeedGroups
    folds: Mapping[str, QueryValues]
    _estimates: dict[int, Estimates] = field(default_factory=dict, init=False, repr=False, compare=False)

    def estimates(self, seed: int) -> Estimates:
        """By variant, over all folds."""
        if seed not in self._estimates:
            self._estimates[seed] = bootstrap(*by_user(self.folds.values()), seed=seed)
        return self._estimates[seed]

    @property
    def known_queries(self) -> int:
        return sum(part.known for part in self.folds.values())

    def rows_of(self, names: Sequence[str]) -> list[int]:
        return [row for name in names for row in self.groups.seeds[self.groups.names.index(name)]]

    def only(self, names: Sequence[str]) -> "Evidence":
        """With these seed groups alone."""
        rows = self.rows_of(names)
        groups = SeedGroups(list(names), [list(map(rows.index, self.rows_of([name]))) for name in names])
        return Evidence(groups, {fold: values.of_variants(rows) for fold, values in self.folds.items()})

    def board(self, seed: int, fold: str | None = None) -> pd.DataFrame:
        """`standings` over all folds, or on one, with the counts of queries."""
        if fold:
            return replace(self, folds={fold: self.folds[fold]}).board(seed)
        unknown = sum(len(part.user_ids) for part in self.folds.values()) - self.known_queries
        board = standings(self.groups, self.estimates(seed))
        return board.assign(known_queries=self.known_queries, unknown_queries=unknown)

    def means(self) -> pd.Series:
        parts = self.folds.values()
        values = sum(part.numerators.sum(axis=1) for part in parts) / sum(part.weights.sum(axis=-1) for part in parts)
        return pd.Series(self.groups.averaging @ values, self.groups.names)


@dataclass(frozen=True)
class Leaderboard:
    board: pd.DataFrame
    by_fold: pd.DataFrame
    facts: LeaderboardFacts


def rank_variants(
    kind: str, measure: Measure, validation: Evidence, full: Evidence, holdout: Evidence | None, seed: int
) -> Leaderboard:
    """Over the validation folds, fold by fold, and on the holdout. `full` is `validation` without debiasing."""
    board = validation.board(seed)
    boards = [
        (board if len(validation.folds) == 1 else validation.board(seed, fold)).assign(fold=fold, role="validation")
        for fold in validation.folds
    ]
    orders = [rows.set_index("variant").value[board.variant].to_numpy() for rows in boards]
    taus = [tau for pair in combinations(orders, 2) if (tau := kendall_tau(*pair)) is not None]
    board = board.assign(full_value=board.variant.map(full.means()), holdout_value=np.nan)
    facts = LeaderboardFacts(
        kind=kind,
        objective=measure.objective,
        measure=measure.words,
        leader=board.variant[0],
        full_leader=board.variant[board.full_value.round(12).idxmax()],
        folds=len(validation.folds),
        folds_won=sum(bool(values[0] == values.max() > values.min()) for values in orders),
        fold_tau=float(np.mean(taus)) if taus else None,
    )
    if holdout:
        held = holdout.board(seed).assign(fold=next(iter(holdout.folds)), role="holdout")
        boards.append(held)
        board["holdout_value"] = board.variant.map(held.set_index("variant").value)
        if len(leader := held[held.variant == facts.leader]):
            facts.holdout = "scored"
            facts.holdout_rank, facts.holdout_leader = int(leader["rank"].iloc[0]), held.variant[0]
    by_fold = pd.concat(boards, ignore_index=True).assign(kind=kind)
    columns = ["fold", "role", "kind", "rank", "variant", "value", "low", "high", "distinguishable"]
    return Leaderboard(board, by_fold[[*columns, "known_queries", "unknown_queries"]], facts)
