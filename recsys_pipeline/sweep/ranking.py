"""Trials of rankers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys_pipeline.arrays import Ints, Mask
from recsys_pipeline.errors import UserError
from recsys_pipeline.models.rankers.base import Ranker
from recsys_pipeline.models.rankers.features import Features
from recsys_pipeline.models.rankers.lightgbm import LightGbm
from recsys_pipeline.splits.impressions import EARLIER_RANDOM, TRAIN
from recsys_pipeline.splits.training import DAY, microseconds
from recsys_pipeline.sweep.tasks import Product, Task
from recsys_pipeline.sweep.variants import Variant


@dataclass(frozen=True)
class RankTask(Task):
    """Fit a ranker, and give a chance to every impression that it has not trained on."""

    numeric: tuple[str, ...]

    @cached_property
    def impressions(self) -> pa.Table:
        return self.tables["_impressions"]

    def part(self, name: str) -> Mask:
        return pc.equal(self.impressions["part"], name).to_numpy()

    @cached_property
    def features(self) -> Features:
        return Features(self.impressions, self.part(TRAIN), self.numeric)

    @cached_property
    def scored(self) -> Ints:
        return np.flatnonzero(~self.part(TRAIN))

    def run(self, variant: Variant) -> Product:
        model = variant.model()
        assert isinstance(model, Ranker)
        if self.features.labels[self.features.train, 0].all():
            raise UserError("every training event is a positive. Say in [relevance] which impressions are.")
        model.fit(self.features)
        return Product({"predictions": pa.table({"chance": model.predict(self.features, self.scored)})}, model.state())


@dataclass(frozen=True)
class MixTask(RankTask):
    """Three fits of equally many rounds: logged rows, those with random rows, and those with as many logged ones."""

    def run(self, variant: Variant) -> Product:
        base, added = self._arms(variant.params["seed"])
        model, chances = variant.model(), {}
        for arm, rows in added.items():
            assert isinstance(model, LightGbm)
            train = base.copy()
            train[rows] = True
            features = Features(self.impressions, train, self.numeric)
            model.fit(features)
            chances[arm] = model.predict(features, self.scored)
            model = LightGbm(model.config.model_copy(update={"trees": model.trees.rounds, "validation_share": 0.0}))
        details = {"rows_added": {arm: len(rows) for arm, rows in added.items()}}
        return Product({"predictions": pa.table(chances)}, details=details)

    def _arms(self, seed: int) -> tuple[Mask, dict[str, Ints]]:
        """Day by day, the control's rows are set aside from the logged ones, at most half of them."""
        day, rng = microseconds(self.impressions["time"]) // DAY, np.random.default_rng(seed)
        base, is_random = self.part(TRAIN).copy(), self.part(EARLIER_RANDOM)
        random, control = [], []
        for today in np.unique(day[is_random]):
            candidates = [rng.permutation(np.flatnonzero(rows & (day == today))) for rows in (is_random, base)]
            count = min(len(candidates[0]), len(candidates[1]) // 2)
            random.append(candidates[0][:count])
            control.append(candidates[1][:count])
        base[np.concatenate(control)] = False
        return base, {"base": np.zeros(0, int), "random": np.concatenate(random), "control": np.concatenate(control)}
