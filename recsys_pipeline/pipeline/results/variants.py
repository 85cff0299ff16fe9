"""The study's variants: those of its grids, and those that its search has found."""

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.study.evaluation import Evaluation
from recsys_pipeline.sweep.grids import has_ranges
from recsys_pipeline.sweep.variants import Variant, variant_id, variants_from, with_members

variants = Asset("variants", "study", NoFacts)
search = Asset(
    "search", "study", NoFacts, applies=lambda study: study.search.drop_losers or any(map(has_ranges, study.models))
)


def load_variants(context: Context, kind: str) -> list[Variant]:
    """Those that the study's grids expand to, and then those that its search has found."""
    found = variants_from(context.read(variants).table("variants"))
    if kind == "recommender" and (searched := context.find(search)):
        found += variants_from(searched.table("variants"))
    return with_members([variant for variant in found if variant.kind == kind], context.study)


def kept_variants(context: Context) -> list[Variant]:
    """The recommenders that `search.drop_losers` has not dropped."""
    known, searched = load_variants(context, "recommender"), context.find(search)
    dropped = set(searched.table("dropped")["variant"].to_pylist()) if searched and searched.rows("dropped") else set()
    return [variant for variant in known if variant.id not in dropped]


def named_variant(context: Context, key: str, name: str, kind: str = "recommender") -> str:
    """The id of the variant that one of the study's keys names."""
    try:
        return variant_id(name, load_variants(context, kind))
    except UserError as error:
        raise UserError(f"{context.study_path}: {key}: {error}") from None


def resolved_evaluation(context: Context) -> Evaluation:
    """The study's section, with the id of any variant that it names."""
    evaluation = context.study.evaluation
    if not evaluation.intersection:
        return evaluation
    reference = named_variant(context, "evaluation.intersection", evaluation.intersection)
    return evaluation.model_copy(update={"intersection": reference})
