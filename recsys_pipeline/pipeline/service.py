"""A fitted variant, loaded for the HTTP API."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.pipeline.stages.folds import load_fold
from recsys_pipeline.pipeline.stages.leaderboard import leaderboard
from recsys_pipeline.pipeline.stages.recommenders import load_model, recommendations
from recsys_pipeline.serving.service import Service
from recsys_pipeline.study.serving import Serving


def served(context: Context, variant: str | None = None) -> tuple[str, str]:
    """The latest trained fold, and the variant: the one named, the study's, or else the leader."""
    if not (folds := context.folds_with(recommendations)):
        raise UserError(f"{context.store_location} holds no fitted variant. Run `recsys run` first.")
    if named := variant or (context.study.serving or Serving()).variant:
        return folds[-1], named
    facts = context.read(leaderboard).facts
    if facts.kind != "recommender":
        raise UserError(f"{context.study_path}: only recommenders are served, and it has none. Add [[models]].")
    return folds[-1], facts.leader


def load_service(context: Context, variant: str | None = None) -> Service:
    key, variant = served(context, variant)
    fold = load_fold(context, key)
    return Service(variant, load_model(context, fold, variant), fold, context.study)
