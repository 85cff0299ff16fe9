"""A project's leaderboard: over the validation folds, fold by fold, and on the holdout."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from recsys_pipeline.analysis.correlation import kendall_tau
from recsys_pipeline.analysis.leaderboard import Entrants, standings
from recsys_pipeline.project.judging import Judge, Part
from recsys_pipeline.study.evaluation import Objective


@dataclass(frozen=True)
class Standings:
    board: pd.DataFrame
    by_fold: pd.DataFrame
    facts: dict[str, Any]


def rank_variants(judge: Judge, objective: Objective) -> Standings | None:
    """None where no variant of the judge's kind has results on every validation fold."""
    test = objective.test or "logged"
    folds = judge.folds("validation", test)
    if not (variants := judge.variants(folds)):
        return None
    entrants = Entrants.of(variants)
    parts = {fold: judge.part(fold, test, variants, objective) for fold in folds}
    if not (parts := {fold: part for fold, part in parts.items() if part.weights.any()}):
        return None
    board = _counted(standings(entrants, judge.estimates([*parts.values()])), [*parts.values()])
    boards = [
        (board if len(parts) == 1 else _counted(standings(entrants, judge.estimates([part])), [part])).assign(
            fold=fold, role="validation"
        )
        for fold, part in parts.items()
    ]
    leader, orders = board.variant[0], [own.set_index("variant").value[board.variant].to_numpy() for own in boards]
    taus = [tau for pair in combinations(orders, 2) if (tau := kendall_tau(*pair)) is not None]
    facts = {
        "kind": judge.kind,
        "leader": leader,
        "folds": len(parts),
        "folds_won": sum(bool(own[0] == own.max()) for own in orders),
        "fold_tau": float(np.mean(taus)) if taus else None,
    }
    full = [judge.part(fold, test, variants, objective.model_copy(update={"iqr_coef": None})) for fold in parts]
    sums = sum(part.numerators.sum(axis=1) for part in full) / sum(part.weights.sum() for part in full)
    board["full_value"] = board.variant.map(pd.Series(entrants.averaging @ sums, entrants.names))
    facts["full_leader"] = board.variant[board.full_value.round(12).idxmax()]
    holdout = _holdout(judge, objective, test)
    facts |= _confirmation(judge, holdout, leader)
    board["holdout_value"] = board.variant.map(holdout.set_index("variant").value) if len(holdout) else np.nan
    by_fold = pd.concat([*boards, holdout], ignore_index=True).assign(kind=judge.kind)
    columns = ["fold", "role", "kind", "rank", "variant", "value", "low", "high", "distinguishable"]
    return Standings(board, by_fold[[*columns, "known_queries", "unknown_queries"]], facts)


def _counted(board: pd.DataFrame, parts: list[Part]) -> pd.DataFrame:
    known = sum(np.count_nonzero(part.weights) for part in parts)
    return board.assign(known_queries=known, unknown_queries=sum(len(part.weights) for part in parts) - known)


def _holdout(judge: Judge, objective: Objective, test: str) -> pd.DataFrame:
    for fold in judge.folds("holdout", test):
        if (variants := judge.variants([fold])) and (part := judge.part(fold, test, variants, objective)).weights.any():
            board = standings(Entrants.of(variants), judge.estimates([part]))
            return _counted(board, [part]).assign(fold=fold, role="holdout")
    return pd.DataFrame()


def _confirmation(judge: Judge, holdout: pd.DataFrame, leader: str) -> dict[str, Any]:
    project = judge.project
    if not (window := next((own for own in project.windows() if own.role == "holdout"), None)):
        return {"holdout": "none"}
    if not len(holdout) or leader not in set(holdout.variant):
        sealed = project.study.split.sealed and not project.store.manifest("seal", window.fold)
        return {"holdout": "sealed" if sealed else "missing"}
    own = holdout[holdout.variant == leader].iloc[0]
    status = "contradicted" if own.distinguishable else "confirmed"
    return {"holdout": status, "holdout_rank": int(own["rank"]), "holdout_leader": holdout.variant[0]}
