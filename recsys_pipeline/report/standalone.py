"""A report of lists that were scored without a study or a store."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from recsys_pipeline.metrics.metric import Metric
from recsys_pipeline.report.page import build_page
from recsys_pipeline.report.results import Results
from recsys_pipeline.sql import connect
from recsys_pipeline.study.split import Split
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.decision import Decision
from recsys_pipeline.verdict.leaderboard import LeaderboardFacts
from recsys_pipeline.verdict.tradeoffs import convergence, offline_table, winners
from recsys_pipeline.verdict.wording.brief import brief_of
from recsys_pipeline.verdict.wording.task import Task


def standalone_report(
    title: str,
    facts: LeaderboardFacts,
    decision: Decision,
    settings: Verdict,
    given: Mapping[str, Any],
    warnings: Sequence[str],
    known: Mapping[str, Metric],
) -> str:
    """The page's HTML. `given` has the verdict's tables, and the engine's `metrics`. `known` defines those."""
    metrics = given["metrics"]
    offline = offline_table(metrics, facts.objective.test)
    names = given["leaderboard"].variant
    tables = dict(given) | {
        "variants": pd.DataFrame({"variant": names, "family": "lists", "params": "{}"}),
        "convergence": convergence(offline, settings.converged_share),
        "winners": winners(offline, facts.objective),
    }
    with connect() as db:
        for name, rows in tables.items():
            db.register(name, rows)
        folds = sorted(metrics["fold"].unique().to_pylist())
        split = Split(protocol="untimed")
        brief = brief_of(decision, facts, Task(), given["verdict"], given.get("lifts"))
        return build_page(
            Results(title, db, facts, decision, brief, folds, list(warnings), split, settings, metrics=known)
        )
