"""The variants that the study's grids expand to."""

from collections import Counter

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.engine.asset import NoFacts
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.markdown import bar_chart
from recsys_pipeline.pipeline.engine.stage import Output, stage
from recsys_pipeline.pipeline.results.experiments import arms_of
from recsys_pipeline.pipeline.results.variants import variants
from recsys_pipeline.sweep.grids import has_ranges, study_variants
from recsys_pipeline.sweep.named import sweep_warnings
from recsys_pipeline.sweep.variants import variant_id, variants_table


@stage(variants, "models")
def build_variants(context: Context, key: str) -> Output[NoFacts]:
    """Every variant of the study: one model family with one set of hyperparameters and one seed."""
    context.model_versions()  # a family's code holds its defaults, and a file of outside lists its variants' names
    expanded = study_variants(context.study)
    study = context.study
    # A search may yet find the variant that is named. Otherwise a mistyped name need not wait for all the fitting.
    for setting, name in {
        "verdict.baseline": study.verdict.baseline,
        "evaluation.intersection": study.evaluation.intersection,
    }.items():
        if name and not any(map(has_ranges, study.models)):
            try:
                variant_id(name, expanded)
            except UserError as error:
                raise UserError(f"{context.study_path}: {setting}: {error}") from None
    for experiment in () if any(map(has_ranges, study.models)) else study.experiments:
        arms_of(context, experiment, expanded)
    families = bar_chart(Counter(variant.family for variant in expanded))
    return Output(
        {"variants": variants_table(expanded)}, notes={"families": families}, warnings=sweep_warnings(context.study)
    )
