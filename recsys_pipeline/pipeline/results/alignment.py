"""How the objective agrees with online results, and the objective that is in use."""

from collections.abc import Callable, Sequence

import pandas as pd

from recsys_pipeline.errors import UserError
from recsys_pipeline.experiments.arms import of_values
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.results.folds import with_test
from recsys_pipeline.pipeline.results.online import online_results
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.sweep.variants import Variant
from recsys_pipeline.verdict.alignment import StudyAlignment, align
from recsys_pipeline.verdict.tradeoffs import full_values, usual_metrics

alignment = Asset("alignment", "study", StudyAlignment, applies=lambda study: study.online is not None)


class CannotAlignError(UserError):
    """The results are sound, but too few or too alike to choose an objective by."""


def align_study(
    context: Context,
    variants: Sequence[Variant],
    offline_of: Callable[[str | None], pd.DataFrame],
    noise_of: Callable[[Objective], pd.DataFrame] | None = None,
) -> tuple[StudyAlignment, pd.DataFrame] | None:
    """The summary and the configurations, or None while the results have not arrived.

    `offline_of` gives a test's pooled values, and `noise_of` the errors of a test that stands in (see `align`).
    """
    study, objective = context.study, context.study.evaluation.stated_objective
    assert study.online
    test = objective.test if objective.test != study.online.test else None
    offline, noise = usual_metrics(offline_of(test), [objective.metric, *study.online.metrics]), None
    if study.online.test:
        values = full_values(offline_of(study.online.test), objective.unhedged.metric, objective.k)
        results, source = (
            [of_values(values.to_dict())] if len(values) else [],
            f"The {study.online.test} test's results",
        )
        if noise_of and len(results):
            noise = noise_of(Objective(metric=objective.unhedged.metric, k=objective.k, test=study.online.test))
    elif found_online := online_results(context, variants):
        scored = {name: name for name in offline.variant.unique()}
        results, source = [experiment.renamed(scored) for experiment in found_online.experiments], "The online results"
    elif study.evaluation.objective == "aligned":
        raise UserError(f'{study.online.label}: no such file, and objective = "aligned" needs it.')
    else:
        return None
    where = study.online.label if study.online.is_located else f"{context.study_path}: online.test"
    if not len(results) or not len(offline):
        raise CannotAlignError(f"{where}: alignment needs results there and on the logged test, and one has none.")
    settings = study.verdict
    try:
        found = align(offline, results, study.online.method, settings.converged_share, settings.seed, noise)
    except UserError as error:
        raise CannotAlignError(f"{where}: {error}") from None
    rows = found.configurations.dropna(subset="spearman")
    same = rows.iqr_coef.isna() if objective.iqr_coef is None else rows.iqr_coef == objective.iqr_coef
    stated = rows.spearman[same & (rows.metric == objective.metric) & (rows.k == objective.k)]
    more = {"source": source, "test": test or "logged", "own_spearman": float(stated.iloc[0]) if len(stated) else None}
    return StudyAlignment.model_validate(found.summary.model_dump() | more), found.configurations


def load_alignment(context: Context) -> StudyAlignment | None:
    """None without online results."""
    stored = context.find(alignment)
    return stored.facts if stored and stored.files("alignment") else None


def chosen_objective(context: Context) -> Objective:
    """The study's objective, after any alignment, with its test named."""
    objective = context.study.evaluation.objective
    return context.read(alignment).facts.objective if objective == "aligned" else with_test(context, objective)
