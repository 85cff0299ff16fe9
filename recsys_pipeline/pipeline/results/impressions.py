"""Estimates from impressions."""

import pandas as pd
import safetensors.numpy
from pydantic import BaseModel

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.off_policy import Sums
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context


class EstimateFacts(BaseModel):
    variants: list[str] = []  # in the order of the sums' rows. None where the window has no usable impressions.
    k: int = 0  # of the stored sums
    positives: int = 0  # that the reward model learnt from
    has_propensities: bool = False


impression_metrics = Asset("impression_metrics", "fold", EstimateFacts, applies=lambda study: study.has_impressions)


def load_sums(context: Context, fold: str, variants: list[str]) -> Sums:
    """Of these variants, at the k of the study's stated objective."""
    stored = context.find(impression_metrics, fold)
    if not (stored and stored.facts.variants):
        raise UserError(
            f"{context.study_path}: the objective's view needs impressions in the fold {fold}, which has none to use. "
            "Give impressions for that week, or choose other folds or another view."
        )
    arrays = safetensors.numpy.load_file(context.path(stored.blobs["sums"]))
    rows = pd.Index(stored.facts.variants).get_indexer(variants)
    return Sums(**{name: (part[rows] if part.ndim == 2 else part).astype(float) for name, part in arrays.items()})
