"""Variants, their trials, and their lists."""

from collections import Counter

from recsys_pipeline.errors import UserError
from recsys_pipeline.metrics.engine import in_threads
from recsys_pipeline.orchestration.markdown import bar_chart
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.loading import load_fold, load_variants
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sweeping import list_task, sweep, trials_manifest
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.sweep.tasks import read_lists
from recsys_pipeline.sweep.validity import list_faults
from recsys_pipeline.sweep.variants import study_variants, variants_table


@stage(
    "study",
    "models",
    settings=lambda project, key: (project.study.models, project.study.rankers, project.study.log.columns),
)
def variants(project: Project, key: str) -> Manifest:
    """Every variant of the study: one model family with one set of hyperparameters and one seed."""
    try:
        spelled_out = study_variants(project.study)
    except UserError as error:
        raise UserError(f"{project.study_path}: {error}") from None
    manifest = Manifest(notes={"families": bar_chart(Counter(variant.family for variant in spelled_out))})
    manifest.add("variants", project.store.write("variants", variants_table(spelled_out)))
    return manifest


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
