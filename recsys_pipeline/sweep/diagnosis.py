"""Trials that explain a fitted recommender's misses. Unlike those that fit one, they see the targets."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy

from recsys_pipeline.metrics.targets import Targets
from recsys_pipeline.models.core.base import Recommender
from recsys_pipeline.models.registry import family_class
from recsys_pipeline.splits.fold import pool_of
from recsys_pipeline.study.evaluation import Evaluation
from recsys_pipeline.sweep.tasks import ListTask, Product
from recsys_pipeline.sweep.variants import Variant


def has_diagnosis(variant: Variant) -> bool:
    diagnose = getattr(family_class(variant.kind, variant.family), "diagnose", Recommender.diagnose)
    return not variant.is_derived and diagnose is not Recommender.diagnose


@dataclass(frozen=True)
class DiagnosisTask(ListTask):
    """Its tables also hold each variant's stored arrays, under the variant's id."""

    evaluation: Evaluation

    def run(self, variant: Variant) -> Product:
        model, fold = variant.model(), self.fold
        assert isinstance(model, Recommender)
        model.restore(
            fold.train, safetensors.numpy.load(self.tables.content(variant.id)) if variant.id in self.tables else {}
        )
        stated = self.evaluation.stated_objective.test
        test: str = stated if stated and stated in fold.targets else next(iter(fold.targets))
        queries = fold.queries[pool_of(test)]
        known = queries.take(np.unique(Targets.from_table(fold.targets[test], queries.ids, fold.train.item_ids).query))
        tables = model.diagnose(
            known, Targets.from_table(fold.targets[test], known.ids, fold.train.item_ids), self.evaluation
        )
        for name, value in (("variant", variant.id), ("fold", self.window.fold)):
            tables = {table: rows.add_column(0, name, pa.repeat(value, len(rows))) for table, rows in tables.items()}
        return Product(tables)
