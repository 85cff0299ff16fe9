"""Fitted variants. Each is a trial, which is cached by itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import safetensors.numpy
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from recsys_pipeline.errors import UserError, suggest
from recsys_pipeline.hashing.opened import Opened
from recsys_pipeline.locations import would_match
from recsys_pipeline.models.core.base import Recommender
from recsys_pipeline.pipeline.engine.asset import Asset
from recsys_pipeline.pipeline.engine.context import Context
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.pipeline.engine.stage import Output
from recsys_pipeline.pipeline.results.folds import folds
from recsys_pipeline.pipeline.results.tested import version_of
from recsys_pipeline.pipeline.results.variants import load_variants
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.store.manifest import Check, Manifest, StoredFile
from recsys_pipeline.store.tables import ParquetTables
from recsys_pipeline.study.study import Study
from recsys_pipeline.sweep.trials import Trial, trials_table

FITTED_CHECK = "all_variants_fitted"
FITTING_CHECKS = {FITTED_CHECK: "No variant failed. One that does is left out of the verdict, and the rest go on."}
MOST_IN_CHECK = 20


class TrialFacts(BaseModel):
    trials: dict[str, str]  # the key of each fitted variant's trial, in the order of their files
    failures: dict[str, str]  # why each other variant failed
    versions: dict[str, str] = {}  # of each variant's parameters and code; earlier releases kept none
    opened: Opened = {}  # by users' models


def has_rankers(study: Study) -> bool:
    return bool(study.rankers)


trained_variants = Asset("trained_variants", "fold", TrialFacts)
trained_rankers = Asset("trained_rankers", "fold", TrialFacts, applies=has_rankers)


def trial_tables(trials: Sequence[Trial], prefix: str = "") -> dict[str, list[StoredFile]]:
    """The tables of the trials that succeeded, each with a file for each of them."""
    tables: dict[str, list[StoredFile]] = {}
    for manifest in filter(None, (trial.manifest for trial in trials)):
        for table, files in manifest.tables.items():
            tables.setdefault(prefix + table, []).extend(files)
    return tables


def trials_output(fold: str, trials: Sequence[Trial]) -> Output[TrialFacts]:
    """Each trial's status, arrays and tables. Those stay internal until a later stage has checked them."""
    fitted = {trial.variant.id: trial.manifest for trial in trials if trial.manifest}
    failures = {trial.variant.id: trial.failure for trial in trials if trial.failure}
    keys = {trial.variant.id: trial.key for trial in trials if trial.manifest}
    versions = {trial.variant.id: version_of(trial.variant) for trial in trials if trial.manifest}
    opened = {path: digest for trial in trials for path, digest in trial.opened.items()}
    failed = [f"{variant} failed: {reason}" for variant, reason in failures.items()]
    return Output(
        {"trials": trials_table(fold, trials), **trial_tables(trials, prefix="_")},
        TrialFacts(trials=keys, failures=failures, versions=versions, opened=opened),
        blobs={variant: manifest.blobs["state"] for variant, manifest in fitted.items() if manifest.blobs},
        notes={"fitting seconds": round(sum(manifest.notes["seconds"] for manifest in fitted.values()), 1)},
        checks=[failure_check(FITTED_CHECK, failed, f"All {len(fitted):,} variants were fitted.")],
        warnings=failed + _warnings(fitted),
        complete=not failures,
    )


def failure_check(name: str, failures: Sequence[str], otherwise: str) -> Check:
    """One that withdraws nothing. `failures` must be among the result's warnings too, and are then shown once."""
    message = "\n".join(failures[:MOST_IN_CHECK]) or otherwise
    return Check(name=name, passed=not failures, blocking=False, message=message, figures={"failed": len(failures)})


def failed_variants(context: Context, role: str | None = None) -> dict[str, str]:
    """Each recommender or ranker that failed on a current fold, or on one of this role, with its first reason."""
    found: dict[str, str] = {}
    for fitting in (trained_variants, trained_rankers):
        for fold in context.folds_with(fitting, role):
            found = context.read(fitting, fold).facts.failures | found
    return dict(sorted(found.items()))


def undeclared_files(trials: Sequence[Trial]) -> list[str]:
    """Those that a model has read, and that no entry names in `files`."""
    declared = {location for trial in trials for location in trial.variant.files}
    opened = {path for trial in trials for path, digest in trial.opened.items() if digest}
    return sorted(path for path in opened if not any(would_match(location, ["*"], path) for location in declared))


def _warnings(fitted: Mapping[str, Manifest]) -> list[str]:
    """Each of the trials' warnings once, with the variants that it is about."""
    variants_by_warning: dict[str, list[str]] = {}
    for variant, manifest in fitted.items():
        for warning in manifest.details.get("warnings", ()):
            variants_by_warning.setdefault(warning, []).append(variant)
    return [
        f"{first}{f' and {len(others)} more' if others else ''}: {warning}"
        for warning, (first, *others) in variants_by_warning.items()
    ]


def warm_for_first_fits(project: Project) -> None:
    """A store without fits will need workers, whose libraries can load while the log is read."""
    if not project.store.keys(trained_variants.name):
        project.pool.warm()


def trial_counts(project: Project) -> dict[str, int]:
    """Variants per fold: fitted by this process, reused from the store, and failed."""
    manifests = [manifest for manifest in project.manifests().values() if "trials" in manifest.tables]
    sweeps = [TrialFacts.model_validate(manifest.details) for manifest in manifests]
    keys = {key for sweep in sweeps for key in sweep.trials.values()}
    failed = sum(len(sweep.failures) for sweep in sweeps)
    return {"fitted": len(keys & project.fitted), "reused": len(keys - project.fitted), "failed": failed}


def load_model(context: Context, fold: Fold, variant: str) -> Recommender[Any]:
    """A fitted recommender: loaded where its family stores arrays, and otherwise rebuilt from the fold."""
    trained = context.read(trained_variants, fold.window.fold)
    if variant not in (fitted := trained.facts.trials):
        raise UserError(f"no variant '{variant}' was fitted on {trained.key}. {suggest(variant, fitted)}")
    blob = trained.blobs.get(variant)
    model = next(known for known in load_variants(context, "recommender") if known.id == variant).model()
    assert isinstance(model, Recommender)
    with threadpool_limits(model.threads):
        model.restore(fold.train, safetensors.numpy.load_file(context.path(blob)) if blob else {})
    return model


def load_predictions(context: Context, fold: str) -> tuple[pa.Table, ParquetTables]:
    """The impressions that rankers have not trained on, and each ranker's `chance` for them."""
    trained = context.read(trained_rankers, fold)
    paths = dict(zip(trained.facts.trials, trained.paths("_predictions"), strict=True))
    return context.read(folds, fold).table("_labels"), ParquetTables(paths)
