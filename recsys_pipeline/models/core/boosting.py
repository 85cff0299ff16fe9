"""LightGBM, seeded and stored as text. It is imported only where trees are grown or used."""

from typing import Any, Self

import numpy as np

from recsys_pipeline.arrays import Floats
from recsys_pipeline.models.core.base import State

PATIENCE = 30
PARALLEL_FROM = 5000  # rows; for fewer, waking a second thread costs more than it saves


class Trees:
    def __init__(self, text: str) -> None:
        import lightgbm

        self._text, self._booster = text, lightgbm.Booster(model_str=text)
        self.rounds = self._booster.current_iteration()

    def predict(self, features: Floats, threads: int = 1) -> Floats:
        """Raw scores."""
        if not len(features):
            return np.zeros(0)
        threads = threads if len(features) >= PARALLEL_FROM else 1
        return np.asarray(self._booster.predict(features, raw_score=True, num_threads=threads))

    def importances(self) -> Floats:
        gain = self._booster.feature_importance("gain")
        return gain / max(gain.sum(), 1e-12)

    def state(self) -> State:
        return {"trees": np.frombuffer(self._text.encode(), np.uint8)}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(state["trees"].tobytes().decode())


def grow_trees(
    settings: dict[str, Any],
    rows: dict[str, Any],
    rounds: int,
    seed: int,
    threads: int = 1,
    validation: dict[str, Any] | None = None,
) -> Trees:
    """`rows` and `validation` are the arguments of a LightGBM data set. With the latter, growth stops early."""
    import lightgbm

    fixed = {"seed": seed % 2**31, "num_threads": threads, "deterministic": True, "force_row_wise": True, "verbose": -1}
    training = lightgbm.Dataset(**rows)
    booster = lightgbm.train(
        settings | fixed | ({"early_stopping_round": PATIENCE} if validation else {}),
        training,
        rounds,
        [lightgbm.Dataset(**validation, reference=training)] if validation else None,
    )
    return Trees(booster.model_to_string())
