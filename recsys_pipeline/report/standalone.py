"""A report of lists that were scored without a study or a store."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from recsys_pipeline.report.page import build_page
from recsys_pipeline.report.results import Results
from recsys_pipeline.sql import connect
from recsys_pipeline.study.split import Split
from recsys_pipeline.study.verdict import Verdict
from recsys_pipeline.verdict.conclusion import Conclusion
from recsys_pipeline.verdict.tradeoffs import convergence, offline_table, winners


def standalone_report(title: str, conclusion: Conclusion, metrics: pa.Table, warnings: Sequence[str] = ()) -> str:
    """The page's HTML. `metrics` is the engine's table."""
    facts, settings = conclusion.facts, Verdict()
    offline = offline_table(metrics, facts.objective.test)
    names = conclusion.tables["leaderboard"].variant
    tables = conclusion.tables | {
        "metrics": metrics,
        "variants": pd.DataFrame({"variant": names, "family": "lists", "params": "{}"}),
        "convergence": convergence(offline, settings.converged_share),
        "winners": winners(offline, facts.objective),
    }
    with connect() as db:
        for name, rows in tables.items():
            db.register(name, rows)
        folds = sorted(metrics["fold"].unique().to_pylist())
        split = Split(protocol="untimed")
        return build_page(Results(title, db, facts, conclusion.decision, folds, list(warnings), split, settings))
