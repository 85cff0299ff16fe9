"""A study's `[online]` section: its results, and aligning the objective with them."""

from collections.abc import Callable, Sequence

import pandas as pd

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.study.evaluation import Objective
from recsys_pipeline.study.sources import Source
from recsys_pipeline.sweep.variants import Variant, ids_by_name
from recsys_pipeline.verdict.alignment import StudyAlignment, align
from recsys_pipeline.verdict.online import read_online
from recsys_pipeline.verdict.tradeoffs import full_values, usual_metrics


class CannotAlignError(UserError):
    """The results are sound, but too few or too alike to choose an objective by."""


def online_source(context: Context) -> Source | None:
    """The file of online results, once it is there."""
    online = context.study.online
    return Source(path=online.path) if online and online.path and context.has_files(online.path[0]) else None


def online_results(context: Context, variants: Sequence[Variant]) -> tuple[pd.DataFrame | None, list[str]]:
    """The arms under their variants' ids, or None until they arrive. And a warning for arms that the study lacks."""
    if not (source := online_source(context)):
        return None, []
    files = [read_online(path) for path in context.local_files(source).values()]
    rows = pd.concat(files, join="inner", ignore_index=True)  # counts are of use only if all files have them
    experiments = [name for file in files for name in file.sort_values("order").experiment.unique()]
    rows["order"] = rows.experiment.map(experiments.index)
    known = ids_by_name(variants)
    rows["variant"] = rows.variant.map(lambda name: known.get(name, name))
    if repeated := list(rows.variant[rows.duplicated(["experiment", "variant"])]):
        raise UserError(f"{source.path[0]}: '{repeated[0]}' has two results in one experiment. Keep one.")
    return rows, [
        f"The arm '{name}' has online results, but is no variant of this study, so it informs no other variant. "
        + suggest(name, known)
        for name in sorted(set(rows.variant) - set(known))
    ]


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
        values = full_values(offline_of(study.online.test), objective.metric, objective.k)
        results, source = values.reset_index().assign(experiment="all"), f"The {study.online.test} test's results"
        if noise_of and len(results):
            noise = noise_of(Objective(metric=objective.metric, k=objective.k, test=study.online.test))
    elif (arms := online_results(context, variants)[0]) is not None:
        results, source = arms[arms.variant.isin(offline.variant)], "The online results"
    elif study.evaluation.objective == "aligned":
        raise UserError(f'{study.online.path[0]}: no such file, and objective = "aligned" needs it.')
    else:
        return None
    where = study.online.path[0] if study.online.path else f"{context.study_path}: online.test"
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
