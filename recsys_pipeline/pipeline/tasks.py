"""The trials of a task as a stage's output."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from recsys_pipeline.pipeline.project import Project
from recsys_pipeline.pipeline.stage import Output
from recsys_pipeline.store.manifest import Manifest, StoredFile
from recsys_pipeline.sweep.trials import Trial, trials_table


class TrialFacts(BaseModel):
    trials: dict[str, str]  # the key of each fitted variant's trial, in the order of their files
    failures: dict[str, str]  # why each other variant failed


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
    return Output(
        {"trials": trials_table(fold, trials), **trial_tables(trials, prefix="_")},
        TrialFacts(trials={trial.variant.id: trial.key for trial in trials if trial.manifest}, failures=failures),
        blobs={variant: manifest.blobs["state"] for variant, manifest in fitted.items() if manifest.blobs},
        notes={"fitting seconds": round(sum(manifest.notes["seconds"] for manifest in fitted.values()), 1)},
        warnings=[f"{variant} failed: {reason}" for variant, reason in failures.items()] + _warnings(fitted),
        complete=not failures,
    )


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


def trial_counts(project: Project) -> dict[str, int]:
    """Variants per fold: fitted by this process, reused from the store, and failed."""
    manifests = [manifest for manifest in project.manifests().values() if "trials" in manifest.tables]
    sweeps = [TrialFacts.model_validate(manifest.details) for manifest in manifests]
    keys = {key for sweep in sweeps for key in sweep.trials.values()}
    failed = sum(len(sweep.failures) for sweep in sweeps)
    return {"fitted": len(keys & project.fitted), "reused": len(keys - project.fitted), "failed": failed}
