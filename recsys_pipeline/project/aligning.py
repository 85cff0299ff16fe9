"""Aligning a study's objective with its `[online]` section."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from recsys_pipeline.analysis.alignment import Alignment, align
from recsys_pipeline.analysis.online import read_online
from recsys_pipeline.analysis.tradeoffs import full_values
from recsys_pipeline.errors import UserError
from recsys_pipeline.locations import matching_files
from recsys_pipeline.project.inputs import content_of, local_files
from recsys_pipeline.project.project import Project
from recsys_pipeline.study.sources import Source


def online_source(project: Project) -> Source | None:
    """The file of online results, once it is there."""
    online = project.study.online
    return Source(path=online.path) if online and online.path and matching_files(online.path[0], ["*"]) else None


def online_settings(project: Project) -> object:
    study = project.study
    return study.online, content_of(project.store, online_source(project)), study.verdict, study.evaluation


def align_study(project: Project, offline_of: Callable[[str | None], pd.DataFrame]) -> Alignment | None:
    """None while the results have not arrived. `offline_of` gives a test's pooled values."""
    study, objective = project.study, project.study.evaluation.stated_objective
    assert study.online
    test = objective.test if objective.test != study.online.test else None
    if study.online.test:
        values = full_values(offline_of(study.online.test), objective.metric, objective.k)
        results, source = values.reset_index().assign(experiment="all"), f"The {study.online.test} test's results"
    elif files := online_source(project):
        results = pd.concat(read_online(path) for path in local_files(project.store, files).values())
        source = "The online results"
    elif study.evaluation.objective == "aligned":
        raise UserError(f'{study.online.path[0]}: no such file, and objective = "aligned" needs it.')
    else:
        return None
    where = study.online.path[0] if study.online.path else f"{project.study_path}: online.test"
    if not len(results) or not len(offline := offline_of(test)):
        raise UserError(f"{where}: alignment needs results there and on the logged test, and one has none.")
    try:
        found = align(offline, results, study.online.method, study.verdict.converged_share, study.verdict.seed)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    rows = found.configurations.dropna(subset="spearman")
    same = rows.iqr_coef.isna() if objective.iqr_coef is None else rows.iqr_coef == objective.iqr_coef
    own = rows.spearman[same & (rows.metric == objective.metric) & (rows.k == objective.k)]
    more = {"source": source, "test": test or "logged", "own_spearman": float(own.iloc[0]) if len(own) else None}
    return replace(found, summary=found.summary | more)
