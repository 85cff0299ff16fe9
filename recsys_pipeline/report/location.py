"""Where people find the report."""

from pathlib import Path

from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.calendar import ALL
from recsys_pipeline.store.fingerprint import file_digest

FILE_NAME = "report.html"


def report_path(project: Project) -> Path | None:
    """The current report, if there is one. A copy that was deleted or changed is restored from the store."""
    if not (manifest := project.store.reusable("report", ALL)):
        return None
    stored, path = Path(project.store.path(manifest.blobs["page"])), project.store.root / FILE_NAME
    if not path.is_file() or file_digest(path) != file_digest(stored):
        project.store.replace(path, stored.read_bytes())
    return path
