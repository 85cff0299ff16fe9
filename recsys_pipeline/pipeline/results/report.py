"""The report, and the record of a study in MLflow."""

from pathlib import Path

from recsys_pipeline.hashing.fingerprint import file_digest
from recsys_pipeline.pipeline.engine.asset import Asset, NoFacts
from recsys_pipeline.pipeline.engine.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.store import INSPECTOR, REPORT, Store

report = Asset("report", "study", NoFacts)
mlflow_run = Asset("mlflow_run", "study", NoFacts, applies=lambda study: study.mlflow is not None)


def show_report(project: Project) -> Path | None:
    """Make the copies that people open equal the store's pages, or remove them. Gives the report's."""
    _show(project.store, "inspector", INSPECTOR)
    return _show(project.store, "page", REPORT)


def _show(store: Store, blob: str, name: str) -> Path | None:
    """A file of that name that the store did not write stays as it is, and the stored page is given instead."""
    path, manifest = store.root / name, store.reusable(report.name, ALL)
    stored = Path(store.path(manifest.blobs[blob])) if manifest and blob in manifest.blobs else None
    if path.exists() and not (store.root / "files" / report.name / f"{file_digest(path)}.html").exists():
        return stored
    if stored is None:
        store.remove(path)
    elif not path.exists() or file_digest(path) != stored.stem:
        store.replace(path, stored.read_bytes())
    return stored and path
