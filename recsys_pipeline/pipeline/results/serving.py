"""Which variant the HTTP API serves, and loading it as it was fitted for the latest fold."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import load_fold
from recsys_pipeline.pipeline.results.leaderboard import leaderboard
from recsys_pipeline.pipeline.results.lists import recommendations
from recsys_pipeline.pipeline.results.trials import load_model
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.serving.fitted import Fitted
from recsys_pipeline.serving.service import Service
from recsys_pipeline.study.serving import Serving
from recsys_pipeline.sweep.variants import variant_id

replay = Asset("replay", "study", NoFacts)


def chosen_variant(context: Context, variant: str | None = None) -> str:
    """The id of the variant that is named, of the study's, or else of the leader."""
    if named := variant or (context.study.serving or Serving()).variant:
        return variant_id(named, load_variants(context, "recommender"))
    facts = context.read(leaderboard).facts
    if not facts.ranks_lists:
        raise UserError(f"{context.study_path}: only recommenders are served, and it has none. Add [[models]].")
    return facts.leader


def served(context: Context, variant: str | None = None) -> tuple[str, str]:
    """The latest trained fold, and the variant."""
    if not (folds := context.folds_with(recommendations)):
        raise UserError(f"{context.store_location} holds no fitted variant. Run `recsys run` first.")
    return folds[-1], chosen_variant(context, variant)


def load_service(context: Context, variant: str | None = None) -> Service:
    key, variant = served(context, variant)
    fold = load_fold(context, key)
    model = load_model(context, fold, variant)
    rules = next(known.rules for known in load_variants(context, "recommender") if known.id == variant)
    return Service(Fitted(variant, model, fold, rules), context.study)
