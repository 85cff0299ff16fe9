"""Searching a study's ranges, on its validation folds alone."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.fold_tests import score_fold
from recsys_pipeline.project.aligning import align_study
from recsys_pipeline.project.judging import pooled, with_test
from recsys_pipeline.project.loading import StoredLists, load_fold
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sweeping import list_task, sweep
from recsys_pipeline.study.evaluation import Evaluation, Objective
from recsys_pipeline.sweep.search import search
from recsys_pipeline.sweep.variants import Variant, has_ranges, variants_from


def search_study(project: Project) -> Iterator[tuple[Variant, float | None]]:
    """Trials are the sweep's own, so what the search has fitted is not fitted again."""
    study, objective = project.study, _objective(project)
    narrow = study.evaluation.model_copy(update={"k": (objective.k,), "iqr_coefs": (), "objective": objective})

    def values_of(variants: Sequence[Variant]) -> Mapping[str, float]:
        rows = pooled("scored", objective.test, _scored(project, variants, narrow))
        rows = rows[(rows.metric == objective.metric) & (rows.iqr_coef.isna() == (objective.iqr_coef is None))]
        return dict(zip(rows.variant, rows.value, strict=True))

    for grid in filter(has_ranges, study.models):
        yield from search(grid, study.search, values_of)


def _objective(project: Project) -> Objective:
    """Alignment cannot wait for the search, so here it rests on the variants that the study spells out."""
    evaluation = project.study.evaluation
    if evaluation.objective != "aligned":
        return with_test(project, evaluation.objective)
    arms = [variant for variant in variants_from(project.table("variants", "variants")) if variant.kind != "ranker"]
    if len(arms) < 2:
        raise UserError('a search against objective = "aligned" needs the A/B arms spelled out in [[models]].')
    scored = _scored(project, arms, evaluation)
    found = align_study(project, lambda test: pooled("scored", test, scored))
    assert found
    return Objective(**{key: found.summary[key] for key in ("metric", "k", "iqr_coef", "test")})


def _scored(project: Project, variants: Sequence[Variant], evaluation: Evaluation) -> pa.Table:
    tables = []
    for window in project.ready("folds", "validation"):
        fold = load_fold(project, window.fold)
        trials = sweep(project, list_task(project, window.fold), variants, "Searching")
        files = {own.variant.id: own.manifest.tables["recommendations"][0].name for own in trials if own.manifest}
        tables.append(score_fold(fold, list(files), StoredLists(project, fold, files).read, evaluation)[0])
    return pa.concat_tables(tables)
