"""Variants, their trials, and their lists."""

from collections import Counter

import pyarrow as pa

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.engine import in_threads
from recsys_pipeline.orchestration.markdown import bar_chart
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.aligning import online_settings
from recsys_pipeline.project.inputs import content_of
from recsys_pipeline.project.loading import load_fold, load_variants
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.searching import search_study
from recsys_pipeline.project.sweeping import list_task, sweep, trials_manifest
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.study.sources import Source
from recsys_pipeline.sweep.search import space_of
from recsys_pipeline.sweep.tasks import read_lists
from recsys_pipeline.sweep.validity import list_faults
from recsys_pipeline.sweep.variants import has_ranges, study_variants, variants_table


def _variant_settings(project: Project, key: str) -> object:
    study = project.study
    files = [Source(path=grid["path"]) for grid in study.models if "path" in grid]
    return study.models, study.rankers, study.log.columns, [content_of(project.store, own) for own in files]


@stage("study", "models", settings=_variant_settings)
def variants(project: Project, key: str) -> Manifest:
    """Every variant of the study: one model family with one set of hyperparameters and one seed."""
    try:
        spelled_out = study_variants(project.study)
        for grid in filter(has_ranges, project.study.models):
            space_of(grid)
    except UserError as error:
        raise UserError(f"{project.study_path}: {error}") from None
    manifest = Manifest(notes={"families": bar_chart(Counter(variant.family for variant in spelled_out))})
    manifest.add("variants", project.store.write("variants", variants_table(spelled_out)))
    return manifest


@stage(
    "study",
    "models",
    deps=["folds", "variants"],
    applies=lambda study: any(map(has_ranges, study.models)),
    settings=lambda project, key: (project.study.models, project.study.search, online_settings(project)),
)
def search(project: Project, key: str) -> Manifest:
    """The variants that random search or TPE finds in the study's ranges, by the objective on validation folds."""
    tried = list(search_study(project))
    spelled_out = set(project.table("variants", "variants")["variant"].to_pylist())
    found = {variant.id: variant for variant, _ in tried if variant.id not in spelled_out}
    rows = [{"trial": number, "variant": own.id, "value": value} for number, (own, value) in enumerate(tried, 1)]
    return project.store.manifest_of({"search": pa.Table.from_pylist(rows), "variants": variants_table(found.values())})


def _training_settings(project: Project, key: str) -> object:
    versions = [variant.model().version for variant in load_variants(project, "recommender")]
    return project.study.evaluation.depth, versions


@stage("fold", "models", deps=["folds", "variants", "search"], settings=_training_settings)
def trained_variants(project: Project, key: str) -> Manifest:
    """Every recommender, fitted on the fold's training events. Trials run in parallel and are cached one by one.

    A variant that fails, or would not fit in memory, is listed with its reason in `trials`, and the rest go on.
    """
    trials = sweep(project, list_task(project, key), load_variants(project, "recommender"), f"Training {key}")
    return trials_manifest(project, key, trials)


@stage(
    "fold",
    "models",
    deps=["trained_variants", "folds"],
    checks={"valid_lists": "Lists hold catalogue items, each once, with no gap and none that the rules exclude."},
)
def recommendations(project: Project, key: str) -> Manifest:
    """Each variant's ranked list for every query, known or not."""
    fold, trained = load_fold(project, key), project.require("trained_variants", key)
    files = dict(zip(trained.details["trials"], trained.tables.get("_recommendations", []), strict=True))

    def faults_of(variant: str) -> list[str]:
        path = project.store.path(files[variant])
        return [
            f"{variant}: {count:,} {fault}"
            for pool, queries in pools.items()
            for fault, count in list_faults(read_lists(path, pool, queries.ids, fold.train.item_ids), queries).items()
        ]

    pools = fold.queries
    faults = [fault for own in in_threads(faults_of, files) for fault in own]
    message = "; ".join(faults[:5]) or f"The lists of all {len(files)} variants are valid."
    return Manifest(
        tables={"recommendations": list(files.values())},
        details={"lists": {variant: file.name for variant, file in files.items()}},
        checks=[Check(name="valid_lists", passed=not faults, message=message)],
    )
