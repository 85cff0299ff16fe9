"""Running trials for a project's fold."""

from collections.abc import Sequence

from recsys_pipeline.models.base import Size
from recsys_pipeline.project.loading import load_fold
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import Window
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.store.fingerprint import code_version, fingerprint
from recsys_pipeline.store.manifest import Manifest
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.sweep.diagnosis import DiagnosisTask
from recsys_pipeline.sweep.ranking import RankTask
from recsys_pipeline.sweep.tasks import ListTask, Task
from recsys_pipeline.sweep.trials import Trial, run_trials, trials_table
from recsys_pipeline.sweep.variants import Variant


def fold_size(manifest: Manifest) -> Size:
    return Size(*(manifest.rows(table) for table in ("_users", "_catalogue", "_pairs", "_train")))


def list_task(project: Project, key: str) -> ListTask:
    """Its key leaves out targets and the fold's role, so neither a late test row nor a new week refits anything."""
    fold, manifest = load_fold(project, key), project.require("folds", key)
    files = {name: manifest.tables[name][0] for name in Fold.VISIBLE}
    window, depth = Window(key, start=fold.window.start, end=fold.window.end), project.study.evaluation.depth
    split = fold.split.model_dump(exclude={"min_known_queries"})
    return ListTask(
        fingerprint(files, window, split, depth, code_version("splits")),
        ParquetTables({name: project.store.path(file) for name, file in files.items()}),
        fold_size(manifest),
        window,
        fold.split,
        depth,
        manifest.rows("_requests"),
    )


def rank_task(project: Project, key: str, kind: type[RankTask] = RankTask) -> RankTask:
    manifest, numeric = project.require("folds", key), project.study.impressions.numeric
    file = manifest.tables["_impressions"][0]
    tables, size = ParquetTables({"_impressions": project.store.path(file)}), fold_size(manifest)
    return kind(
        fingerprint(kind.__name__, file, numeric, code_version("sweep")),
        tables,
        size._replace(events=file.rows),
        numeric,
    )


def diagnosis_task(project: Project, key: str, variants: Sequence[Variant]) -> DiagnosisTask:
    task, evaluation = list_task(project, key), project.study.evaluation
    blobs = project.require("trained_variants", key).blobs
    files = {own.id: blobs[own.id] for own in variants if own.id in blobs}
    files["targets"] = project.require("folds", key).tables["targets"][0]
    tables = ParquetTables({**task.tables.sources, **{name: project.store.path(file) for name, file in files.items()}})
    objective = evaluation.stated_objective
    own_key = fingerprint(
        task.key, files["targets"], evaluation.all_k, evaluation.beam_widths, objective.k, objective.test
    )
    return DiagnosisTask(own_key, tables, task.size, task.window, task.split, task.depth, task.queries, evaluation)


def sweep(project: Project, task: Task, variants: Sequence[Variant], label: str) -> list[Trial]:
    """Run or reuse a trial for each variant, with progress."""
    done: list[Trial] = []

    def on_trial(trial: Trial) -> None:
        done.append(trial)
        if trial.manifest and not trial.reused:
            project.fitted.add(trial.key)
        project.progress(label, len(done), len(variants))

    project.progress(label, 0, len(variants))
    return run_trials(task, variants, project.store, project.pool, on_trial)


def trials_manifest(project: Project, fold: str, trials: Sequence[Trial]) -> Manifest:
    """Each trial's tables (as `_<table>`, until a later asset has checked them), arrays and status."""
    fitted = {trial.variant.id: trial.manifest for trial in trials if trial.manifest}
    failures = {trial.variant.id: trial.failure for trial in trials if trial.failure}
    manifest = Manifest(
        blobs={variant: own.blobs["state"] for variant, own in fitted.items() if own.blobs},
        details={"trials": {variant: own.fingerprint for variant, own in fitted.items()}, "failures": failures},
        notes={"fitting seconds": round(sum(own.notes["seconds"] for own in fitted.values()), 1)},
        warnings=[f"{variant} failed: {reason}" for variant, reason in failures.items()],
        complete=not failures,
    )
    manifest.add("trials", project.store.write("trials", trials_table(fold, trials)))
    for own in fitted.values():
        for table, files in own.tables.items():
            manifest.add(f"_{table}", *files)
    return manifest


def trial_counts(project: Project) -> dict[str, int]:
    """Variants per fold: fitted by this process, reused from the store, and failed."""
    swept = [manifest.details for manifest in project.manifests().values() if "trials" in manifest.tables]
    keys = {key for details in swept for key in details["trials"].values()}
    failed = sum(len(details["failures"]) for details in swept)
    return {"fitted": len(keys & project.fitted), "reused": len(keys - project.fitted), "failed": failed}
