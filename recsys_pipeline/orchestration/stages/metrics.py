"""Metric tables."""

from functools import partial

import numpy as np
import pyarrow as pa

from recsys_pipeline.metrics.beyond import Catalogue
from recsys_pipeline.metrics.engine import METRICS_SCHEMA
from recsys_pipeline.metrics.scoring import score_test
from recsys_pipeline.orchestration.stage import stage
from recsys_pipeline.project.loading import StoredLists, hits_table, load_debiaser, load_fold
from recsys_pipeline.project.project import Project
from recsys_pipeline.splits.fold import Fold
from recsys_pipeline.sql import connect, literals, scalar
from recsys_pipeline.store.manifest import Check, Manifest
from recsys_pipeline.study.evaluation import HIT_METRICS


@stage(
    "fold",
    "evaluation",
    deps=["recommendations", "folds"],
    checks={"denominators_agree": "Every metric row rests on as many queries as its fold has."},
    settings=lambda project, key: project.study.evaluation,
)
def metrics(project: Project, key: str) -> Manifest:
    """Every metric of every variant, for each test, k and view. Hit metrics average over all known queries."""
    fold = load_fold(project, key)
    lists, train = StoredLists(project, fold), fold.train
    catalogue = Catalogue(train.popularity, int(np.count_nonzero(np.diff(train.positives.indptr))))
    tests = list(fold.targets) if lists.variants else []
    manifest, tables = Manifest(details={"variants": lists.variants, "tests": tests}), [METRICS_SCHEMA.empty_table()]
    for test in tests:
        debiaser = load_debiaser(project, fold, test)
        lists_of = partial(lists.read, test=test, item_ids=debiaser.targets.item_ids)
        scores = score_test(
            debiaser, lists.variants, lists_of, catalogue, project.study.evaluation, fold=key, test=test
        )
        tables.append(scores.metrics)
        manifest.add("_hits", project.store.write("_hits", hits_table(test, scores.hits)))
        manifest.warnings += [f"{warning} ({test} test)" for warning in scores.warnings]
    table = pa.concat_tables(tables)
    manifest.add("metrics", project.store.write("metrics", table))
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
