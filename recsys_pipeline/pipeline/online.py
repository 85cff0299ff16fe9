"""Aligning a study's objective with its `[online]` section."""

from collections.abc import Callable

import pandas as pd

from recsys_pipeline.errors import UserError
from recsys_pipeline.pipeline.context import Context
from recsys_pipeline.study.sources import Source
from recsys_pipeline.verdict.alignment import StudyAlignment, align
from recsys_pipeline.verdict.online import read_online
from recsys_pipeline.verdict.tradeoffs import full_values, usual_metrics


def online_source(context: Context) -> Source | None:
    """The file of online results, once it is there."""
    online = context.study.online
    return Source(path=online.path) if online and online.path and context.has_files(online.path[0]) else None


def align_study(
    context: Context, offline_of: Callable[[str | None], pd.DataFrame]
) -> tuple[StudyAlignment, pd.DataFrame] | None:
    """The summary and the configurations, or None while the results have not arrived.

    `offline_of` gives a test's pooled values.
    """
    study, objective = context.study, context.study.evaluation.stated_objective
    assert study.online
    test = objective.test if objective.test != study.online.test else None
    if study.online.test:
        values = full_values(offline_of(study.online.test), objective.metric, objective.k)
        results, source = values.reset_index().assign(experiment="all"), f"The {study.online.test} test's results"
    elif files := online_source(context):
        results = pd.concat(read_online(path) for path in context.local_files(files).values())
        source = "The online results"
    elif study.evaluation.objective == "aligned":
        raise UserError(f'{study.online.path[0]}: no such file, and objective = "aligned" needs it.')
    else:
        return None
    where = study.online.path[0] if study.online.path else f"{context.study_path}: online.test"
    if not len(results) or not len(offline := offline_of(test)):
        raise UserError(f"{where}: alignment needs results there and on the logged test, and one has none.")
    offline = usual_metrics(offline, [objective.metric, *study.online.metrics])
    try:
        found = align(offline, results, study.online.method, study.verdict.converged_share, study.verdict.seed)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    rows = found.configurations.dropna(subset="spearman")
    same = rows.iqr_coef.isna() if objective.iqr_coef is None else rows.iqr_coef == objective.iqr_coef
    stated = rows.spearman[same & (rows.metric == objective.metric) & (rows.k == objective.k)]
    more = {"source": source, "test": test or "logged", "own_spearman": float(stated.iloc[0]) if len(stated) else None}
    return StudyAlignment.model_validate(found.summary.model_dump() | more), found.configurations
