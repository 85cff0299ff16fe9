"""The replay against the HTTP API."""

from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.project import Project
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.study.serving import Serving

CHECKS = {
    "no_failures": "The share of failed requests is at most serving.max_failure_share.",
    "no_empty_lists": "The share of empty lists is at most serving.max_empty_share.",
    "fast_enough": "The 99th percentile of latency is at most serving.max_p99_ms.",
    "same_lists": "The server gives the batch run's lists, but for near ties that rounding decides.",
}
NEAR_TIES = 0.01


@stage(
    "study",
    "serving",
    deps=["recommendations", "leaderboard"],
    checks=CHECKS,
    on_request=lambda study: study.serving is None,
    settings=lambda project, key: project.study.serving or Serving(),
)
def replay(project: Project, key: str) -> Manifest:
    """Latency, failures and empty lists when the latest fold's queries, unknown ones too, go to a real server."""
    from recsys_pipeline.serving.replay import replay_fold

    settings = project.study.serving or Serving()
    rows = replay_fold(project, settings)
    limits = {
        "failure_share": settings.max_failure_share,
        "empty_share": settings.max_empty_share,
        "p99_ms": settings.max_p99_ms,
        "mismatch_share": NEAR_TIES,
    }
    # They only warn, so that the figures of a bad replay are kept.
    checks = [
        Check(
            name=name,
            passed=value <= limit,
            blocking=False,
            message=f"The replay's {column} is {value:.3g}; the limit is {limit:g}.",
        )
        for name, (column, limit) in zip(CHECKS, limits.items(), strict=True)
        for value in [float(rows[column][0])]
    ]
    return project.store.manifest_of({"replay": rows}, checks=checks)
