"""Metric tables."""

import pyarrow as pa

from recsys_pipeline.metrics.fold_tests import score_fold
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.loading import StoredLists, hits_table, load_fold
from recsys_pipeline.project.project import Project
from recsys_pipeline.project.sealing import note_scored
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sql import connect, literals, scalar
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.study.evaluation import HIT_METRICS


@stage(
    "fold",
    "evaluation",
    deps=["recommendations", "folds", "seal"],
    checks={"denominators_agree": "Every metric row rests on as many queries as its fold has."},
    settings=lambda project, key: project.study.evaluation,
)
def metrics(project: Project, key: str) -> Manifest:
    """Every metric of every variant, for each test, k and view. Hit metrics average over all known queries."""
    fold = load_fold(project, key)
    lists = StoredLists(project, fold)
    table, scores = score_fold(fold, lists.variants, lists.read, project.study.evaluation)
    manifest = project.store.manifest_of({"metrics": table}, details={"variants": lists.variants, "tests": [*scores]})
    for test, own in scores.items():
        manifest.add("_hits", project.store.write("_hits", hits_table(test, own.hits)))
        manifest.warnings += [f"{warning.removesuffix('.')} ({test} test)." for warning in own.warnings]
    note_scored(project, key)
    manifest.checks.append(check_denominators(table, fold))
    return manifest


def check_denominators(table: pa.Table, fold: Fold) -> Check:
    """Counts the fold's own tables, apart from the engine. Only views that drop targets may lose queries."""
    with connect() as db:
        db.register("metrics", table)
        db.register("targets", fold.tables["targets"])
        db.register("queries", fold.tables["queries"])
        wrong = scalar(
            db,
            f"""SELECT count(*) FROM metrics
            LEFT JOIN (SELECT test, count(DISTINCT query_id) AS known FROM targets GROUP BY test) USING (test)
            WHERE NOT coalesce(CASE
                WHEN NOT list_contains({literals([*HIT_METRICS, "serendipity"])}, metric)
                    THEN queries BETWEEN 1 AND (SELECT count(*) FROM queries)
                WHEN view IN ('full', 'iqr') THEN queries = known
                ELSE queries BETWEEN 1 AND known END, false)""",
        )
    message = f"{wrong:,} of {table.num_rows:,} metric rows disagree with the fold's number of queries."
    return Check(name="denominators_agree", passed=not wrong, message=message)
