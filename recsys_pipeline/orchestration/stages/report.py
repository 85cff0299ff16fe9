"""The report."""

from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.project import Project
from recsys_pipeline.report.location import FILE_NAME
from recsys_pipeline.store.manifest import Manifest

READS = [
    *("log_files", "folds", "recommendations", "metrics", "diagnostics", "calibration", "mixing", "seal", "power"),
    *("alignment", "leaderboard", "tradeoffs", "test_comparison", "verdict", "replay"),
]


def _warnings(project: Project, key: str = "") -> list[str]:
    from recsys_pipeline.orchestration.planner import Planner  # which finds this module

    return [*Planner(project).fold_problems(), *project.warnings()]


@stage(
    "study",
    "report",
    deps=READS,
    settings=lambda project, key: (project.study.title or project.study_path.name, _warnings(project)),
)
def report(project: Project, key: str) -> Manifest:
    """One self-contained HTML page that opens offline and can be mailed."""
    from recsys_pipeline.report.page import build_page

    page = build_page(project, _warnings(project))
    content, path = page.html.encode(), project.store.root / FILE_NAME
    project.store.replace(path, content)
    notes = {"path": f"`{path}`", **page.pictures}
    return Manifest(blobs={"page": project.store.write_bytes("report", content, ".html")}, notes=notes)
